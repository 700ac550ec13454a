"""The process in which one case runs: `python -m benchmarks.child FEATURE INTERFACE SIZE`."""

import gc
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.calls import prepare
from benchmarks.measuring import DONE, START
from benchmarks.plan import Case


def main(case: Case) -> None:
    """Time a case, and tell the parent when it starts and what it took."""
    with tempfile.TemporaryDirectory() as scratch:
        if case.interface == "api" and case.family.startswith(("bone", "organs", "attenuation")):
            # Imports and compiled loops load on first use, which a running program has behind it.
            prepare(Case(case.feature.removesuffix("-uncorrected"), case.interface, "small"), Path(scratch))()
        call = prepare(case, Path(scratch))
        gc.collect()
        print(START, flush=True)
        start = time.perf_counter()
        outcome = call()
        figures = {"seconds": time.perf_counter() - start, **(outcome if isinstance(outcome, dict) else {})}
        print(DONE, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(Case(*sys.argv[1:]))
