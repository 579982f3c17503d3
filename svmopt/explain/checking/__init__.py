"""Try a formulation on small random problems.

comparing: both sides of one trial. repairs: what differs in a wrong dual. equivalents: is the variant new?
checks: all of it, in order. report: the result.
"""
