"""Selection and publication of queries within the budget."""
