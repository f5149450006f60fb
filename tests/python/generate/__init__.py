"""`plait.generate` and `plait generate`, on tiny seeded models."""
