"""`python -m drivescape` is the `drivescape` command."""

from drivescape.cli import main

main()
