"""Membership tests on a set of driver ids that is stored only as hashes."""

import hashlib
import hmac
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from drivescape.core.arrays import Bools


class HashedIds(NamedTuple):
    """The HMAC-SHA256 of each id, keyed by `salt`. `hashes` is sorted, which hides the id order."""

    salt: str
    hashes: list[str]

    @classmethod
    def from_ids(cls, driver_ids: Iterable[str], salt_source: bytes) -> Self:
        """Hash `driver_ids`. The salt is a digest of `salt_source`, so output is reproducible."""
        salt = hashlib.sha256(salt_source).hexdigest()
        return cls(salt, sorted(_hash_id(driver_id, salt) for driver_id in driver_ids))

    def has_ids(self, driver_ids: Iterable[str]) -> Bools:
        """Return a mask of the `driver_ids` that are in the set."""
        hashes = set(self.hashes)
        return np.array(
            [_hash_id(driver_id, self.salt) in hashes for driver_id in driver_ids], bool
        )


def _hash_id(driver_id: str, salt: str) -> str:
    return hmac.digest(salt.encode(), driver_id.encode(), "sha256").hex()
