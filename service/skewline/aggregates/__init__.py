"""Entity aggregates: what the earlier events and labels of a card, device or merchant add up to."""
