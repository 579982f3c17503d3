"""The models of the four companion papers."""
