"""The papers' protocols and their reports."""
