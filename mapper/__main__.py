"""`python -m mapper` is the `sphyra` command, for a checkout that is not installed."""

from mapper.cli.main import main

main()
