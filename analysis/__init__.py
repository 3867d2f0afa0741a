"""A bundle applied to files: classification, discovery and review."""
