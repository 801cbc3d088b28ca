"""Query strategies and acquisition scores, used by the scorer and the trainer."""
