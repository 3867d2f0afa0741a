"""Recordings as windows, and a bundle applied to them: bouts, budgets, scores and suggestions."""
