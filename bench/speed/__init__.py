"""Times plait, against its peers where it has any. No wrong result is timed."""
