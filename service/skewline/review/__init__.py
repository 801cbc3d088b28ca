"""The review role: open queries and their leases. It has no I/O."""
