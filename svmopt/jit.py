"""How numba compiles our loops: once, cached on disk, and free of the GIL."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import event
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


class _FirstRunNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when one of our loops is not in the cache on disk."""

    given = False

    def on_start(self, compiling: Any) -> None:
        if not self.given and str(compiling.data["dispatcher"].py_func.__module__).startswith("svmopt."):
            self.given = True
            print("svmopt: compiling solver code, which is cached for later runs.", file=sys.stderr)

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())


def compiled(function: F) -> F:
    """For code that meets infinities or needs exact rounding."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def vectorised(function: F) -> F:
    """For hot loops: lets sums be reordered, which is what makes them vectorise."""
    freedoms = {"reassoc", "contract", "arcp", "nsz"}
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=freedoms)(function))


def _reinterpret(_: Any, value: Any) -> Any:
    pairs = {types.int32: types.float32, types.int64: types.float64}
    pairs |= {real: whole for whole, real in pairs.items()}

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return pairs[value](value), generate


reinterpret = intrinsic(_reinterpret)  # the same bits as a float, or as an integer
