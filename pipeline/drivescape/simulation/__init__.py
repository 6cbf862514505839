"""Simulated drives and fleets, with their ground truth."""
