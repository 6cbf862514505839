"""Online tracking of a vehicle, with an electronic horizon."""
