"""Runs the scorer and the trainer on a labelled file, without a broker."""
