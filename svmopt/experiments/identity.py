"""Keys made from content, by which a finished fit is recognised on a rerun."""

import hashlib
import inspect
import json
import sys
from functools import partial
from types import CodeType
from typing import Any

import joblib
import numpy as np

from svmopt.modeling.definitions import Definition


def canonical(value: Any) -> str:
    """Text that is the same in any process for equal values, and differs when a value or its code does."""
    return json.dumps(_plain(value, set()))


def digest(*values: Any) -> str:
    return hashlib.sha256(canonical(values).encode()).hexdigest()[:32]


def _plain(value: Any, described: set[Any]) -> Any:
    def inner(part: Any) -> Any:
        return _plain(part, described)

    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [inner(part) for part in value]
    if isinstance(value, set | frozenset):
        return sorted(map(canonical, value))
    if isinstance(value, dict):
        return {repr(key): inner(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, np.ndarray | np.generic):
        return joblib.hash(value)
    if inspect.ismodule(value):
        return value.__name__
    if inspect.isclass(value) or inspect.isfunction(value):
        if value in described:
            return value.__qualname__
        described.add(value)
        return [value.__qualname__, _release(value) or inner(_definition(value))]
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, inner(value.co_consts)]
    if isinstance(value, Definition):
        if value in described:
            return value.name
        described.add(value)
        code = [_definition(f) if inspect.isfunction(f) else f for f in (value.primal, value.written_dual)]
        data = [(name, argument.kind) for name, argument in value.data.items()]
        return inner([value.task, value.linear, value.selects, value.options, data, code])
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.ismethod(value):
        return inner([value.__func__, value.__self__])
    if hasattr(value, "__wrapped__"):  # by functools.cache, or numba
        return inner(value.__wrapped__)
    if hasattr(value, "get_params"):
        return inner([getattr(value, "formulation", type(value)), value.get_params(deep=False)])
    if hasattr(value, "fingerprint"):
        return value.fingerprint()
    if not _release(type(value)) and hasattr(value, "__dict__"):  # pickle would only name the user's class
        if id(value) in described:
            return type(value).__qualname__
        described.add(id(value))
        return inner([type(value), vars(value)])
    try:
        return joblib.hash(value)
    except Exception:  # it does not pickle, as a lock or a wrapper made on the fly
        return type(value).__qualname__


def _release(code: Any) -> str | None:
    """The installed package that `code` comes from, with its version. The user's own code has none."""
    name = str(code.__module__).partition(".")[0]
    package = sys.modules.get(name)
    installed = any(folder in str(getattr(package, "__file__", "")) for folder in ("site-packages", "dist-packages"))
    if installed or name in sys.stdlib_module_names or name == "svmopt":
        return f"{code.__module__} {getattr(package, '__version__', '')}"
    return None


def _definition(code: Any) -> Any:
    """What the user's class or function does: its instructions, and the names and values that they use."""
    if inspect.isclass(code):
        members = {
            name: getattr(member, "fget", None) or getattr(member, "__func__", member)
            for name, member in vars(code).items()
        }
        return [code.__bases__, {name: m for name, m in members.items() if inspect.isfunction(m) or name[0] != "_"}]
    used = {name: code.__globals__[name] for name in _names_used(code.__code__) if name in code.__globals__}
    enclosed = [cell.cell_contents for cell in code.__closure__ or ()]
    return [code.__code__, code.__defaults__, code.__kwdefaults__, used, enclosed]


def _names_used(code: CodeType) -> list[str]:
    """The globals and attributes that the code names, with those of the functions inside it."""
    inner = [name for const in code.co_consts if isinstance(const, CodeType) for name in _names_used(const)]
    return [*code.co_names, *inner]
