"""The road map: building it from an OpenStreetMap extract, storing it and querying it."""
