"""Simulated street scenes with labelled lights, as training data for the verifier."""
