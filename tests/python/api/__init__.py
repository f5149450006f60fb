"""The Python API and the command."""
