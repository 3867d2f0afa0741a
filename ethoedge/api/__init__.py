"""The verbs that users call, from Python and through the command line."""
