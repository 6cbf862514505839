"""Readers for user-supplied tables: delimited text, workbooks, JSON and GIS files."""
