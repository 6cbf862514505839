"""Annotation of matched traces with zones, trips, stops, visits and passages."""
