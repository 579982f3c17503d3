"""Solution paths. pivoting: the numerical method. families: a formulation's path. following: `path`, and the grid."""
