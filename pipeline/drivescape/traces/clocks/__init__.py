"""Detecting and correcting wrong timestamps."""
