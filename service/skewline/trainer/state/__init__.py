"""The trainer's persistent state, which the state topic stores."""
