"""Parsers that convert input columns to the types and units of the `TRACES` contract."""
