"""What is stored and opened again: the cache, libraries and released formats."""
