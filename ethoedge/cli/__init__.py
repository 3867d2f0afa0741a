"""The command line. Heavy imports happen inside commands."""
