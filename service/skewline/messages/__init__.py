"""The message contracts: the record types of each topic."""
