"""The project's own tools and benchmark."""
