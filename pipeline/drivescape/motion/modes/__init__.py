"""Transport modes: the periods of a log in which its device is not in the vehicle."""
