"""Models, inputs and checks that tests of several subjects share."""
