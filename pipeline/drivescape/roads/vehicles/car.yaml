# A passenger car. docs/vehicles.md describes the keys.
modes: [motorcar]
height_m: 1.6
width_m: 1.8
length_m: 4.5
weight_t: 1.5
axle_load_t: 0.9
