"""Time ctcrf's features beside their peers, and print Markdown tables.

Real scans are read from the folder that CTCRF_DATA names. Copies at other sizes are kept in build/benchmark.
"""

import argparse
import os
import sys
import time

from benchmarks import plan
from benchmarks.measuring import Failed, Result, measure
from benchmarks.report import report


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(prog="run.py benchmark", description=__doc__)
    groups = sorted({f"{name.partition(':')[0]}:" for name in plan.FEATURES if ":" in name})
    plain = [name for name in plan.FEATURES if ":" not in name]
    add = parser.add_argument
    add(
        "--feature",
        nargs="+",
        default=[],
        choices=[*plan.FEATURES, *groups],
        metavar="NAME",
        help=f"{', '.join(plain)}; or {' '.join(groups)} with a method or format, or alone for all of them",
    )
    add("--interface", nargs="+", default=[], choices=plan.INTERFACES)
    add("--size", nargs="+", default=[], choices=list(plan.SIZES))
    add("--all", action="store_true", help="every combination of the above, not just the standard run's")
    add("--repeat", type=int, default=1, metavar="N", help="keep the fastest of N runs")
    add("--list", action="store_true", help="name the chosen cases, and run none")
    args = parser.parse_args()
    if not args.list and not os.path.isdir(os.environ.get("CTCRF_DATA", "")):
        parser.error("set CTCRF_DATA to the folder of real scans")
    return args


def main() -> int:
    """Run the chosen cases. Return 1 if any could not run; a missed target is only reported."""
    args = parse_arguments()
    cases = plan.select(args.feature, args.interface, args.size, args.all)
    if args.list or not cases:
        print("\n".join(" ".join(case) for case in cases) or "The standard run has no such case; add --all.")
        return int(not cases)
    results: dict[plan.Case, Result] = {}
    start = time.perf_counter()
    for number, case in enumerate(cases, 1):
        try:
            results[case] = min(
                (measure(case) for _ in range(args.repeat)), key=lambda result: result.seconds
            )
            outcome = f"{results[case].seconds:.2f} s, {results[case].peak_gb:.2f} GB"
        except Failed as error:
            outcome = f"FAILED\n{error}"
        except KeyboardInterrupt:
            break
        print(
            f"[{number}/{len(cases)}, {time.perf_counter() - start:.0f} s]", *case, outcome, file=sys.stderr
        )
    print(report(results))
    if missing := [" ".join(case) for case in cases if case not in results]:
        print(f"\nNot measured: {'; '.join(missing)}.")
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(main())
