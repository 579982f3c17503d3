"""The language that formulations are written in."""
