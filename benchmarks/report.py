"""The results as Markdown tables, and their ratios beside the project's targets."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import psutil

from benchmarks.measuring import Result
from benchmarks.plan import INTERFACES, SIZES, Case
from ctcrf import __version__
from ctcrf.markdown import table
from ctcrf.parallel import thread_count

Results: TypeAlias = Mapping[Case, Result]

SPEED_UPS = {
    ("bone", "api"): 10,
    ("organs", "api"): 5,
    ("organs-slices", "api"): 5,
    ("organs-update", "api"): 10,
}
"""Times faster than the peer, on any scan. A paper method must just be faster."""
COMMAND_SPEED_UPS = {Case("bone", "cli", "body"): 4, Case("organs-slices", "cli", "windowed"): 2}
COMMAND_GB, LARGE_GB, ATTENUATION_GB = 1.5, 3, 2


class Check(NamedTuple):
    """A figure that must be at least, or at most, `target`."""

    case: Case
    what: str
    value: float
    target: float
    at_least: bool = False

    @property
    def met(self) -> bool:
        """Whether the target is reached."""
        return self.value >= self.target if self.at_least else self.value <= self.target


def report(results: Results) -> str:
    """Return the machine, the scans, all measurements and all targets that they bear on."""
    machine = (
        f"ctcrf {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}, "
        f"{thread_count()} threads, {psutil.virtual_memory().total / 1e9:.0f} GB."
    )
    sizes = [size for size in SIZES if any(case.size == size for case in results)]
    targets = [
        (
            c.what,
            *c.case,
            f"{c.value:.2f}",
            f"{'at least' if c.at_least else 'at most'} {c.target:g}",
            "yes" if c.met else "**no**",
        )
        for c in sorted((c for case in results for c in checks(case, results)), key=lambda c: c.what)
    ]
    parts = (
        machine,
        table(("Scan", "Voxels"), ((size, SIZES[size]) for size in sizes)),
        "Seconds, and peak memory in GB:",
        table(("Feature", "Scan", *INTERFACES), _measurements(results)),
        table(("Figure", "Feature", "Interface", "Scan", "Measured", "Target", "Met"), targets),
    )
    return "\n\n".join(parts)


def checks(case: Case, results: Results) -> Iterator[Check]:
    """Yield the targets that bear on one case, as far as what it is compared with was measured."""
    result = results[case]
    paper = case.variant != "default" and case.interface == "api"
    speed_up = COMMAND_SPEED_UPS.get(case) or SPEED_UPS.get(case[:2]) or int(paper)
    if speed_up and case.peer and case.peer in results:
        yield Check(case, "Peer's time / ours", results[case.peer].seconds / result.seconds, speed_up, True)
    if case in COMMAND_SPEED_UPS:
        yield Check(case, "Peak GB", result.peak_gb, COMMAND_GB)
    if case.size == "large" and case.interface != "peer":
        yield Check(case, "Peak GB", result.peak_gb, LARGE_GB)
    if case.feature == "bone-correct":
        yield Check(case, "Seconds", result.seconds, 1)
    if case.interface == "slicer" and (library := results.get(case._replace(interface="api"))):
        yield Check(case, "Slicer's time / library's", result.seconds / library.seconds, 1.5)
    if result.blocked_s is not None:
        yield Check(case, "Window blocked, seconds", result.blocked_s, 0.2)
    if case.feature.startswith("attenuation") and case.size == "petct":
        yield Check(case, "Peak GB", result.peak_gb, ATTENUATION_GB)
        if bone := results.get(case._replace(feature="bone")):
            yield Check(case, "Time / bone segmentation's", result.seconds / bone.seconds, 3)
    if case.size == "tenfold" and (body := results.get(case._replace(size="body"))):
        yield Check(case, "Time / that for a tenth", result.seconds / body.seconds, 10)
        yield Check(case, "Memory / that for a tenth", result.peak_gb / body.peak_gb, 10)


def _measurements(results: Results) -> Iterator[Sequence[str]]:
    for feature in dict.fromkeys(case.feature for case in results):
        for size in SIZES:
            row = [results.get(Case(feature, interface, size)) for interface in INTERFACES]
            if any(row):
                yield feature, size, *(f"{r.seconds:.2f} ({r.peak_gb:.2f})" if r else "" for r in row)
