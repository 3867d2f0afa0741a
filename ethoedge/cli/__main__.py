"""`python -m ethoedge.cli`."""

from ethoedge.cli.app import main

main()
