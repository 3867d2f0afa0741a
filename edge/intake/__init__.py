"""From the ports' bytes to each tag's timed samples."""
