"""From a traced program to its certified solution.

canonical: the program as matrices, with no kernel in them. losses: its piecewise linear-quadratic parts.
duality: the box QP, where there is one. routes: the solvers to try. repair and certificate: the check.
reporting: the way back to the author's names. driver: formulations of several programs.
"""

from svmopt.compiler.driver import Solved, run, solve_problem
from svmopt.compiler.settings import Settings

__all__ = ["Settings", "Solved", "run", "solve_problem"]
