"""The contract of every table that Drivescape writes."""
