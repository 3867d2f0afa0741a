"""Encoders, training, adaptation and the papers' experiments."""
