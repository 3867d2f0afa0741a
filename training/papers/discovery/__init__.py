"""The behaviour discovery paper. docs/papers.md says where we differ from it."""
