"""Estimation of a vehicle's speed, heading and acceleration, for visits, events and reports."""
