"""Speed limits: tagged limits, national defaults, and the limit that applies at a time."""
