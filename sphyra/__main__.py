"""`python -m sphyra` is the `sphyra` command."""

from sphyra.cli.main import main

main()
