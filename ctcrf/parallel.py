"""Compiled loops, and the threads that run them."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import joblib
import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")


def compiled(function: Function) -> Function:
    """Compile a loop on first use and cache it on disk. It runs without the interpreter lock."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def thread_count() -> int:
    """Return CTCRF_THREADS if it is set, and otherwise the cores that this process may use."""
    return int(os.environ.get("CTCRF_THREADS") or joblib.cpu_count())


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], most: int = 0) -> list[Result]:
    """Apply `function` to every item on all cores, or on `most` at most, and return the results in order."""
    count = thread_count()
    with ThreadPoolExecutor(min(count, most or count)) as pool:
        return list(pool.map(function, items))


def over_slabs(loop: Callable[..., Result], count: int, *arguments: Any, step: int = 16) -> list[Result]:
    """Call `loop(start, stop, *arguments)` on slabs that cover `range(count)`.

    The slabs do not depend on the number of threads, so neither does the result.
    """
    return thread_map(lambda start: loop(start, min(start + step, count), *arguments), range(0, count, step))
