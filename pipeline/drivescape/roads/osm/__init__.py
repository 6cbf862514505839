"""Downloading and reading OpenStreetMap files."""
