"""Exports of telematics services and data loggers."""
