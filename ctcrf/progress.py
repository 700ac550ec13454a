"""Progress reports from long work."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the current stage and the finished fraction, 0 to 1. It may raise `Cancelled`."""


def silent(stage: str, fraction: float) -> None:
    """Ignore a progress report."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Give a sub-task the stretch from `start` to `end` of a larger task's progress."""
    return lambda stage, fraction: progress(stage, start + (end - start) * fraction)
