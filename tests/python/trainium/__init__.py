"""Programs for Trainium, and the simulator that runs them."""
