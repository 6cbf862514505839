"""A thread-safe LRU cache of values by arc, which loads its misses in batches."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

from cachetools import LRUCache


class ArcCache[Value]:
    """An LRU cache of up to `max_size` values by arc.

    `load_values` maps a list of arcs to their values, and may include further arcs.
    """

    def __init__(
        self, load_values: Callable[[list[int]], Mapping[int, Value]], max_size: int
    ) -> None:
        self._load_values = load_values
        self._values = LRUCache[int, Value](max_size)
        # Separate locks, so that a hit does not wait for another thread's load.
        self._values_lock = threading.Lock()
        self._load_lock = threading.Lock()

    def get_values(
        self, arcs: Sequence[int], find_prefetch_arcs: Callable[[], Iterable[int]] = tuple
    ) -> list[Value]:
        """Return the values of `arcs`. A miss also loads the arcs of `find_prefetch_arcs`."""
        try:
            with self._values_lock:
                return [self._values[arc] for arc in arcs]
        except KeyError:
            values = self._load_missing_values({*arcs, *find_prefetch_arcs()})
            return [values[arc] for arc in arcs]

    def _load_missing_values(self, arcs: set[int]) -> dict[int, Value]:
        """Return the values of `arcs`, after loading those that are not cached."""
        with self._load_lock:
            with self._values_lock:
                values = {arc: self._values[arc] for arc in arcs if arc in self._values}
            if missing_arcs := sorted(arcs - values.keys()):
                loaded_values = self._load_values(missing_arcs)
                with self._values_lock:
                    self._values.update(loaded_values)
                values |= loaded_values
        return values
