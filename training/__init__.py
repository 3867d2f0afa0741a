"""Encoders, fitting and adaptation, with the two papers under `papers`."""
