"""Errors, array helpers, geodesy, kernel compilation, settings and progress display."""
