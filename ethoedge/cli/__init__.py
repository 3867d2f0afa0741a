"""The command line: a thin file a group of commands. Each imports its work only when run, so that all start quickly."""
