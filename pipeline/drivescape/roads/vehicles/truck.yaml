# A laden European tractor and semi-trailer. docs/vehicles.md describes the keys.
modes: [hgv]
also_barred_with: [goods, motorcar]
purposes: [delivery]
height_m: 4.0
width_m: 2.55
length_m: 16.5
weight_t: 40
axle_load_t: 11.5
trailer: true
hazmat: false
