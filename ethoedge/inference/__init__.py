"""The bundle at work: runtimes, the classifier, bouts and teaching."""
