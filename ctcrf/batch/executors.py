"""Where cases run: in local processes or on a Dask cluster. Both are `concurrent.futures` executors."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from ctcrf.errors import InputError

_CONNECT_SECONDS = 10


class LocalExecutor(ThreadPoolExecutor):
    """Worker processes that fail one by one: if one is killed, only its own case is lost.

    They end with this process, however it ends, and at once if the `with` block is left by an exception.
    """

    def __init__(self, workers: int, threads_each: int) -> None:
        super().__init__(workers)
        self._threads_each = threads_each
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._watched, self._lifeline = multiprocessing.Pipe(duplex=False)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Run a function in the next free worker process."""
        return super().submit(self._in_process, function, *args, **kwargs)

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind:
            self._lifeline.close()
        self.shutdown(cancel_futures=kind is not None)
        for pool in self._pools.values():
            pool.shutdown()
        self._lifeline.close()
        self._watched.close()

    def _in_process(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        if thread not in self._pools:
            context = multiprocessing.get_context("spawn")
            self._pools[thread] = ProcessPoolExecutor(1, context, _start, (self._watched, self._threads_each))
        try:
            return self._pools[thread].submit(function, *args, **kwargs).result()
        except BrokenProcessPool as error:
            self._pools.pop(thread).shutdown()
            raise InputError(
                "Its process was killed, perhaps for want of memory. Try fewer --workers."
            ) from error


def _start(lifeline: Connection, threads: int) -> None:
    def watch() -> None:
        try:
            lifeline.recv()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(
        dict.fromkeys(("CTCRF_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    )
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Connect to a Dask scheduler, whose workers have ctcrf and see the same files under the same paths."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('Dask is not installed. In the checkout, run: pip install ".[dask]"') from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Check the address.") from error
    with client:
        yield client.get_executor(pure=False)
