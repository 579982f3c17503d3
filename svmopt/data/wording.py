"""Counts and lists, for messages."""

from collections.abc import Collection
from itertools import islice


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(values: Collection[object], most: int = 6) -> str:
    shown = ", ".join(repr(value) for value in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
