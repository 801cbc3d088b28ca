"""The trainer role: consumes candidates and labels, produces queries, models and state. No I/O."""
