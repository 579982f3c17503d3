"""Solution paths. pivoting: the numerical method. exact: a formulation's path. following: `path`, and the grid."""
