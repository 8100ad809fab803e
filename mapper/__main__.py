"""`python -m mapper` is the `sphyra` command, for a checkout that is not installed."""

from sphyra.cli.main import main

main()
