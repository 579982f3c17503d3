"""Leave-one-out bounds from a single fit, and choosing parameters by them."""
