"""Training sets, fitting and cross-validation of the zone model."""
