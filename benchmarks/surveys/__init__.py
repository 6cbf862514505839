"""Truth for the zone model that is independent of OpenStreetMap."""
