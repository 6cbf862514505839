"""Aggregation of a fleet's annotated trips by day, road and place."""
