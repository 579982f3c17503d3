"""Where box QPs start, for callers who solve many related ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from svmopt.arrays import Array
from svmopt.solvers.box import Answer, BoxQP

_remembered: ContextVar[dict[bytes, Answer] | None] = ContextVar("remembered", default=None)
_given: ContextVar[Array | None] = ContextVar("given", default=None)
_MOST_REMEMBERED = 1024


@contextmanager
def warm_starts() -> Iterator[None]:
    """Inside the block, a box QP starts from the last solution of one like it. Optima agree with cold ones to tol."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


@contextmanager
def starting_from(a: Array) -> Iterator[None]:
    """Inside the block, `a` is the first proposal for a box QP of its size. It is judged like any other."""
    token = _given.set(a)
    try:
        yield
    finally:
        _given.reset(token)


def given_answer(qp: BoxQP) -> Answer | None:
    a = _given.get()
    if a is None or len(a) != qp.size:
        return None
    return Answer(np.clip(a, qp.lower, qp.upper), np.zeros(len(qp.E)))


def recall(qp: BoxQP) -> Answer | None:
    memory = _remembered.get()
    return None if memory is None else memory.get(_key(qp))


def remember(qp: BoxQP, answer: Answer) -> None:
    memory = _remembered.get()
    if memory is not None:
        if len(memory) >= _MOST_REMEMBERED:
            del memory[next(iter(memory))]
        memory[_key(qp)] = answer


def _key(qp: BoxQP) -> bytes:
    """The sides on which the variables may move say which labels, and so which rows, a problem has."""
    return np.packbits([qp.lower < 0, qp.upper > 0]).tobytes() + repr(qp.E.shape).encode()
