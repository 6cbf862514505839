"""Zones, geofences and road features as intervals on links."""
