"""Show the mathematics: derive a formulation's dual in symbols, and check a written one."""
