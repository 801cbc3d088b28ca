"""Model retraining, from a snapshot of the trainer's state to a promotion decision."""
