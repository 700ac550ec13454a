"""Dice against the number of labelled slices, evenly spaced or suggested."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ctcrf.files import replacing
from ctcrf.organs.evaluation import tables
from ctcrf.organs.evaluation.accuracy import predict_from
from ctcrf.organs.model import OrganModel
from ctcrf.organs.protocol import copy_slices, even_indices
from ctcrf.organs.session import OrganSession
from ctcrf.organs.training.fitting import Labelled
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume

_MOST_SLICES = 10


@dataclass(frozen=True)
class Curves:
    """Dice as (patients, 0 to 10 slices, organs).

    Attributes:
        even: With evenly spaced slices.
        suggested: With each slice chosen by the session after the one before.
        any_order: With the ten evenly spaced slices added one by one in random order.
    """

    even: np.ndarray
    suggested: np.ndarray
    any_order: np.ndarray

    def means(self) -> dict[str, np.ndarray]:
        """Return the two curves, averaged per organ and then over organs."""
        named = {"Evenly spaced": self.even, "Suggested": self.suggested}
        return {name: tables.mean(tables.mean(dice).T) for name, dice in named.items()}

    def report(self) -> str:
        """Return the curves as a table, and the most that one more slice has cost."""
        rows = [[name, *tables.figures(curve, 3)] for name, curve in self.means().items()]
        steps = np.diff(np.concatenate([self.suggested, self.any_order]), axis=1).reshape(-1, 5)
        table = tables.table(
            "Mean Dice by number of slices", ["Slices", *map(str, range(_MOST_SLICES + 1))], rows
        )
        patient, organ = np.nanmin(tables.mean(steps.T)), np.nanmin(steps)
        return (
            f"{table}\nWorst change from one more slice, in {len(steps)} steps: "
            f"{patient:+.3f} in a patient's mean Dice, {organ:+.3f} in one organ's.\n"
        )

    def plot(self, path: Path) -> None:
        """Draw the two curves."""
        from matplotlib.figure import Figure

        figure = Figure((6, 3.6), dpi=110, layout="constrained")
        axes = figure.subplots()
        for name, curve in self.means().items():
            axes.plot(curve, "o-", label=name)
        axes.set(xlabel="Labelled slices", ylabel="Mean Dice of five organs", xticks=range(_MOST_SLICES + 1))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
        with replacing(path) as scratch:
            figure.savefig(scratch)


def measure_curves(
    cases: Sequence[Labelled], models: Sequence[OrganModel], progress: Progress = silent
) -> Curves:
    """Play an annotator who draws each slice as the reference has it."""
    results = []
    for number, (case, model) in enumerate(zip(cases, models, strict=True)):
        progress("Adding slices", number / len(cases))
        ct, truth = case.load()
        results.append(_annotate(OrganSession(ct, model=model), truth, np.random.default_rng(number)))
    return Curves(*np.array(results).swapaxes(0, 1))


def _annotate(session: OrganSession, truth: Volume, rng: np.random.Generator) -> list[list[np.ndarray]]:
    def dice(indices: list[int]) -> np.ndarray:
        result = predict_from(session, copy_slices(truth, indices))
        return tables.dice_by_organ(tables.confusion(truth.array, result.array))

    chosen: list[int] = []
    suggested, counts = [dice([])], range(1, _MOST_SLICES + 1)
    for _ in counts:
        index = session.suggest_slice()
        chosen += [] if index is None else [index]
        suggested.append(dice(chosen))
    order = rng.permutation(even_indices(truth, _MOST_SLICES)).tolist()
    even, any_order = [dice(even_indices(truth, n)) for n in counts], [dice(order[:n]) for n in counts]
    return [[suggested[0], *even], suggested, [suggested[0], *any_order]]
