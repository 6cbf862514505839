"""Measuring harsh events, speeding, risk exposure and driving states from fixes."""
