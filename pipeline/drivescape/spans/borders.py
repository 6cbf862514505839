"""Hysteresis at geofence borders, so that neither noise nor a border along a road splits a visit.

A vehicle leaves a geofence only by going further outside than a tolerance. Until then it enters no
other geofence by less than that tolerance, so a shared border counts for one side only.
"""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

# For a position on a road or the mean position of a parked vehicle: how exactly borders are drawn.
BORDER_TOLERANCE_M = 8.0
# For a single fix off the road, which also has the receiver's noise.
FIX_TOLERANCE_M = 20.0


class Containment(NamedTuple):
    """The geofences at a position, as names or as labels."""

    inside: frozenset[Any] = frozenset()
    outer: frozenset[Any] = frozenset()  # those that contain it when grown by the tolerance
    inner: frozenset[Any] = frozenset()  # those that contain it when shrunk by the tolerance

    def update_geofences[Key](self, previous: Set[Key]) -> frozenset[Key]:
        """Return the geofences of a vehicle that was in `previous` and moved to this position."""
        retained = self.outer & previous
        return retained | (self.inside if retained <= self.inside else self.inner & self.inside)


def resolve_geofences[Key](
    path: Sequence[Containment], initial: Set[Key] = frozenset()
) -> list[frozenset[Key]]:
    """Return the geofences at each position of `path`, for a vehicle that starts in `initial`.

    Each change that `update_geofences` confirms is moved back to the border's last crossing.
    """
    online: list[frozenset[Key]] = []
    for position in path:
        online.append(position.update_geofences(online[-1] if online else initial))
    resolved = []
    following = path[-1].inside
    for position, current in zip(reversed(path), reversed(online), strict=True):
        inside = position.inside
        following = (current & inside) | (following & (current | inside))
        # If a neighbour was never entered, its part stays with the geofence that was retained.
        if not inside <= following:
            following |= current
        resolved.append(following)
    return resolved[::-1]
