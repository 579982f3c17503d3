"""Show the mathematics: derived and checked duals, solution paths, error bounds, if-then rules and plots."""
