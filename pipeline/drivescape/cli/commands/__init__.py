"""The functions behind the subcommands. Their docstrings are the text of `--help`."""
