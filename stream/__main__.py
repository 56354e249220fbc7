"""`python -m stream` is the `carousel` command."""

from stream.cli.main import main

main()
