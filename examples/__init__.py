"""Programs that use plait. Run one from the root, as `python -m examples.NAME`."""
