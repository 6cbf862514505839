"""Comparison of the engines on a labelled data set."""
