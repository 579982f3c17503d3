"""Walk cvxpy's expression trees."""

from typing import Any


def nodes(tree: Any) -> list[Any]:
    """Each distinct node of an expression or a constraint, children first."""
    return list(_gathered(tree, {}).values())


def _gathered(node: Any, found: dict[int, Any]) -> dict[int, Any]:
    for child in node.args:
        if id(child) not in found:
            _gathered(child, found)
    found[id(node)] = node
    return found
