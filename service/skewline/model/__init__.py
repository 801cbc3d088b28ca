"""The serving model, its registry, prediction and explanations."""
