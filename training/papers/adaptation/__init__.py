"""The cross-species adaptation paper. docs/papers.md says where we differ from it."""
