"""Map matching: finding the road that each fix of a trace is on."""
