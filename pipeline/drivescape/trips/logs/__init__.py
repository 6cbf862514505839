"""Merging a vehicle's traces into logs for the matcher, and labelling the results by trace."""
