from drivescape.tracking.arc_cache import ArcCache


def create_cache(max_size):
    """Return a cache of negated arcs, and the list in which it records the arcs that it loads."""
    loaded_arcs = []

    def load_values(arcs):
        loaded_arcs.extend(arcs)
        return {arc: -arc for arc in arcs}

    return ArcCache(load_values, max_size), loaded_arcs


def test_recently_used_entry_is_not_evicted():
    cache, loaded_arcs = create_cache(3)
    for arc in [*range(1, 10), 1]:
        assert cache.get_values([0, arc]) == [0, -arc]
    assert loaded_arcs == [*range(10), 1]


def test_get_values_accepts_more_arcs_than_max_size():
    cache, _ = create_cache(2)
    assert cache.get_values([3, 1, 2, 3]) == [-3, -1, -2, -3]


def test_prefetch_runs_only_on_cache_miss():
    cache, loaded_arcs = create_cache(9)
    cache.get_values([1], lambda: [2])
    cache.get_values([2], lambda: [3])
    assert loaded_arcs == [1, 2]
