"""Processing inputs larger than memory: partitions, workers, Dask, checkpoints and the cache."""
