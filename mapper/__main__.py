"""`python -m mapper` is the `sphyra` command. Users' launchers call it, so it must stay."""

from sphyra.cli.main import main

main()
