"""Arrays in, arrays out. Nothing here knows a formulation or an estimator."""
