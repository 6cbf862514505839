"""One reader module per trace format. Each defines `read_recordings(path, options)`."""
