"""The hidden directory of checkpoints from which a run resumes, or which the next run reuses."""

import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from drivescape.core.fingerprint import describe_version, hash_repr
from drivescape.storage.files import begin_transaction, compute_cache_key, make_directory
from drivescape.storage.locks import lock_output

_NAME_PREFIX = ".drivescape-work-"


@dataclass(frozen=True)
class WorkDirectory:
    """A directory of checkpoints, whose files are named `<hash of the inputs>.<suffix>`."""

    path: Path
    is_persistent: bool  # with `--cache`
    _active_keys: set[str] = field(default_factory=set)

    def register_checkpoint(self, *inputs: object) -> Path:
        """Return the path stem of the checkpoint for `inputs`, and mark it as in use."""
        key = hash_repr(inputs)
        self._active_keys.add(key)
        return self.path / key

    def prune_checkpoints(self) -> None:
        """Delete the directory, or only its unregistered checkpoints if it is persistent."""
        if not self.is_persistent:
            _delete_directory(self.path)
        for path in self.path.glob("*"):
            if path.name.partition(".")[0] in self._active_keys:
                continue
            if path.is_dir():
                _delete_directory(path)
            else:
                path.unlink()


@contextmanager
def open_work_directory(
    output_directory: Path,
    cache_directory: Path | None,
    dependencies: Iterable[Path],
    settings: object,
) -> Iterator[WorkDirectory]:
    """Yield a work directory in `cache_directory`, or else in `output_directory`.

    Its name is a hash of the cache keys of `dependencies`, of `settings` and of the installed
    code. Work directories with other names are deleted. A non-empty one persists after an error.
    """
    key = (describe_version(), [compute_cache_key(path) for path in dependencies], settings)
    parent = (cache_directory or output_directory).absolute()
    work_directory = WorkDirectory(
        parent / f"{_NAME_PREFIX}{hash_repr(key)}", is_persistent=cache_directory is not None
    )
    with ExitStack() as stack:
        if cache_directory and cache_directory.resolve() != output_directory.resolve():
            stack.enter_context(lock_output(cache_directory, is_directory=True))
        for path in parent.glob(f"{_NAME_PREFIX}*"):
            if path != work_directory.path:
                _delete_directory(path)
        with begin_transaction():
            make_directory(work_directory.path)
            yield work_directory
            work_directory.prune_checkpoints()


def _delete_directory(directory: Path) -> None:
    # Freeing gigabytes of page cache takes seconds on one thread.
    with ThreadPoolExecutor(4) as pool, suppress(OSError):
        list(pool.map(Path.unlink, filter(Path.is_file, directory.rglob("*"))))
    shutil.rmtree(directory, ignore_errors=True)
