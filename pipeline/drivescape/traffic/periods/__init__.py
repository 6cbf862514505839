"""Combining several results of `annotate` into one timeline for each vehicle."""
