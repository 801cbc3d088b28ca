"""The adapter for kafka-python 3.0.13."""
