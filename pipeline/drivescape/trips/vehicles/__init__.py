"""Joining all the logs of each vehicle into trips, stops, visits and passages."""
