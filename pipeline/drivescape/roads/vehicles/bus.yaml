# A single-deck bus in public service. docs/vehicles.md describes the keys.
modes: [bus, psv]
also_barred_with: [motorcar]
height_m: 3.2
width_m: 2.55
length_m: 12
weight_t: 18
axle_load_t: 11.5
