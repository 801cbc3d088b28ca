"""The simulated payment stream."""
