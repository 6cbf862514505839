"""The electronic horizon: turn probabilities and the most probable path ahead of a vehicle."""
