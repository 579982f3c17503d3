"""Derive a formulation's dual in symbols.

standins and trace: run the primal on small data. constants, sources and likeness: find what its numbers are in general.
reading: its cvxpy trees, in the symbols of algebra and problems. adjoints, slacks, conjugates and duality: the
mathematics. arranging, account, notation, latex and layout: for people. code, module and runtime: as Python.
deriving: all of it, in order.
"""
