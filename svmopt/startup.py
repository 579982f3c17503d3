"""Start and end a process without collecting garbage among the objects of its libraries."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Pause the collector for the imports in this block, and keep it away from what they made.

    Their objects last as long as the process. Searching them takes a fifth of the imports' time, as much again at
    exit, and makes a forked worker copy their pages. Where scikit-learn is loaded already there is little to gain, and
    the collector is left alone.
    """
    if "sklearn" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
