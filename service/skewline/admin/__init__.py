"""One-shot commands on the service's topics."""
