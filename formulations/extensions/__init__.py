"""Variants that the survey names without equations, and a few close relatives."""
