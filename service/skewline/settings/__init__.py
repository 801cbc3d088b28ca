"""Settings classes, and loading them from flags, the environment and a config file."""
