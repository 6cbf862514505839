"""Deciding which traces are of one vehicle, and which of those form one continuous log."""
