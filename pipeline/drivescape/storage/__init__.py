"""Table contracts, atomic writes, versioned models, caches and exports."""
