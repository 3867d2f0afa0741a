"""From each tag's samples to its behaviours, health and candidates."""
