"""Points of interest (POIs) and their access links."""
