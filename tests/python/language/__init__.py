"""The kernel language, the builder, and graphs as text and JSON."""
