"""Inference engines, which predict label confidences from the POIs of a road section."""
