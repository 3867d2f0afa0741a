"""The two papers' own methods, protocols and reports."""
