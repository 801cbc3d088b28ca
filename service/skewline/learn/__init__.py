"""Estimators, samplers and acquisition functions that operate on arrays."""
