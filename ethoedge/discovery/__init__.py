"""NovelGroup behaviours that nobody has named. docs/discovery.md explains the method."""
