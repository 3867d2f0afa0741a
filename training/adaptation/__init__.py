"""Moving a model to another species."""
