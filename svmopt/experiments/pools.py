"""Where tasks run: in this process, in local processes, or on a Dask cluster. All three give the same answers."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, Protocol

import cloudpickle

from svmopt.errors import InputError

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Task:
    """A call `action(*shared.values(), *arguments)`. The shared values, by key, travel once and not with each task."""

    action: Callable[..., Any]
    shared: dict[str, Any]
    arguments: tuple[Any, ...]


class Pool(Protocol):
    def has_room(self) -> bool: ...

    def submit(self, ticket: Any, task: Task) -> None: ...

    def collect(self) -> tuple[Any, Any]:
        """Wait for any task. Returns its ticket, and its result or the exception that ended it."""

    def close(self) -> None: ...


def open_pool(jobs: int, scheduler: str | None, tell: Callable[[str], None]) -> Pool:
    from joblib import cpu_count

    if scheduler is not None:
        return DaskPool(scheduler, tell)
    workers = cpu_count() if jobs == -1 else min(jobs, cpu_count())
    return InlinePool() if jobs == 1 else ProcessPool(workers, threads=cpu_count() // workers)


class InlinePool:
    def __init__(self) -> None:
        self._waiting: list[tuple[Any, Task]] = []

    def has_room(self) -> bool:
        return not self._waiting

    def submit(self, ticket: Any, task: Task) -> None:
        self._waiting.append((ticket, task))

    def collect(self) -> tuple[Any, Any]:
        ticket, task = self._waiting.pop()
        try:
            return ticket, task.action(*task.shared.values(), *task.arguments)
        except Exception as error:
            return ticket, error

    def close(self) -> None:
        pass


@dataclass
class _Process:
    executor: Any
    held: set[str] = field(default_factory=set)


class ProcessPool:
    """Each process has an executor of its own, so that a crash in a solver costs its own task and no other."""

    def __init__(self, workers: int, threads: int) -> None:
        self._workers = workers
        self._environment = {f"{library}_NUM_THREADS": str(threads) for library in _THREAD_VARIABLES}
        self._environment["VECLIB_MAXIMUM_THREADS"] = str(threads)
        self._idle: list[_Process] = []
        self._busy: dict[Any, tuple[Any, _Process]] = {}

    def has_room(self) -> bool:
        return len(self._busy) < self._workers

    def submit(self, ticket: Any, task: Task) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        if not self._idle:
            started = ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=self._environment)
            self._idle.append(_Process(started))
        process = self._idle.pop()
        parcels = [None if key in process.held else cloudpickle.dumps(value) for key, value in task.shared.items()]
        process.held = set(task.shared)
        self._busy[process.executor.submit(_perform, _call(task), *parcels)] = ticket, process

    def collect(self) -> tuple[Any, Any]:
        future = wait(self._busy, return_when=FIRST_COMPLETED).done.pop()
        ticket, process = self._busy.pop(future)
        if error := future.exception():
            process.executor.shutdown(kill_workers=True)
            return ticket, error
        self._idle.append(process)
        return ticket, future.result()

    def close(self) -> None:
        for process in self._idle + [process for _, process in self._busy.values()]:
            process.executor.shutdown(kill_workers=True)


class DaskPool:
    def __init__(self, address: str, tell: Callable[[str], None]) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("A scheduler needs Dask. Install it with: pip install 'svmopt[dask]'") from None
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that `dask scheduler` prints."
            ) from error
        if not self._client.nthreads():
            tell(f"The scheduler has no workers yet. The run waits for one: dask worker {address} --nthreads 1")
        self._finished = distributed.as_completed(loop=self._client.loop)
        self._tickets: dict[str, Any] = {}
        self._parcels: dict[str, Any] = {}

    def has_room(self) -> bool:
        return len(self._tickets) < 2000  # enough for any cluster, and little for the scheduler to hold

    def submit(self, ticket: Any, task: Task) -> None:
        for key, value in task.shared.items():
            if key not in self._parcels:
                # Scattered data would die with its workers. A task's argument stays on the scheduler.
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    self._parcels[key] = self._client.submit(bytes, cloudpickle.dumps(value), pure=False)
        future = self._client.submit(_perform, _call(task), *map(self._parcels.get, task.shared), pure=False)
        self._tickets[future.key] = ticket
        self._finished.add(future)

    def collect(self) -> tuple[Any, Any]:
        future = next(self._finished)
        ticket = self._tickets.pop(future.key)
        try:
            return ticket, future.result()
        except Exception as error:
            if self._client.status != "running" or future.cancelled():
                raise InputError(
                    "The connection to the scheduler was lost. Finished fits are stored: run again to do the rest."
                ) from error
            return ticket, error

    def close(self) -> None:
        with suppress(OSError):
            self._client.close()


_VERSION = version("svmopt")
_held: dict[str, Any] = {}
_one_at_a_time = threading.Lock()  # warning filters, and cvxpy's counters, belong to the whole process


def _call(task: Task) -> tuple[str, tuple[str, ...], bytes]:
    return _VERSION, tuple(task.shared), cloudpickle.dumps((task.action, task.arguments))


def _perform(call: tuple[str, tuple[str, ...], bytes], *parcels: bytes | None) -> Any:
    """Run a task in a worker, which keeps the shared values of its last task unpacked."""
    sender, keys, packed = call
    if sender != _VERSION:
        raise InputError(f"This worker has svmopt {_VERSION}, and the run uses {sender}. Install the same on both.")
    with _one_at_a_time:
        for key in _held.keys() - keys:
            del _held[key]
        for key, parcel in zip(keys, parcels, strict=True):
            if key not in _held:
                _held[key] = cloudpickle.loads(parcel)
        action, arguments = cloudpickle.loads(packed)
        return action(*map(_held.get, keys), *arguments)


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end this worker when the parent ends, however it does."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere the parent's id does not change when it ends
        threading.Thread(target=watch, daemon=True).start()
