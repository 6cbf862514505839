# Geofence rules. Each covers the area within `within_m` metres of all POIs or road points of the
# types in `near`. docs/trips.md describes the format, and how to use your own shapes.

near_school: {near: school, within_m: 100}
