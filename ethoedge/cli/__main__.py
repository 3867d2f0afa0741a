from ethoedge.cli.app import main

main()
