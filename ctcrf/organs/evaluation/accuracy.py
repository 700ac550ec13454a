"""The default method and Slicer's tools, given no slices or a few evenly spaced ones."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from ctcrf.organs import peers
from ctcrf.organs.annotation import labelled_slices
from ctcrf.organs.evaluation import tables
from ctcrf.organs.model import OrganModel
from ctcrf.organs.protocol import even_slices
from ctcrf.organs.session import OrganSession
from ctcrf.organs.training.fitting import Labelled
from ctcrf.progress import Progress, silent
from ctcrf.volume import Volume


def predict_from(session: OrganSession, drawn: Volume | None) -> Volume:
    """Update a session with exactly these complete axial slices."""
    session.set_labels(drawn, labelled_slices(drawn, "axial") if drawn else [])
    return session.update()


def report_accuracy(
    cases: Sequence[Labelled],
    models: Sequence[OrganModel],
    counts: Sequence[int],
    *,
    with_peers: bool = False,
    progress: Progress = silent,
) -> str:
    """Measure each case with its model at each number of slices. Returns tables by method and by case."""
    scores: dict[tuple[str, int], list[np.ndarray]] = defaultdict(list)
    by_case = []
    for number, (case, model) in enumerate(zip(cases, models, strict=True)):
        progress("Measuring accuracy", number / len(cases))
        ct, truth = case.load()
        session, row = OrganSession(ct, model=model), [case.name]
        for count in counts:
            drawn = even_slices(truth, count) if count and truth.array.any() else None
            tools = {"default": partial(predict_from, session)}
            if with_peers and drawn:
                tools |= {
                    "Grow from seeds": partial(peers.grow_from_seeds, ct),
                    "Fill between slices": partial(peers.fill_between_slices),
                }
            for name, tool in tools.items():
                result = tool(drawn).array
                matrix = tables.confusion(truth.array, result)
                dice = tables.dice_by_organ(matrix)
                scores[name, count].append(
                    np.vstack([dice, tables.surface_scores(truth.array, result, ct.spacing)])
                )
                if name == "default" and not count:
                    invented = matrix.sum(0)[1:][np.isnan(dice)].sum() * ct.voxel_ml
                    row += [*tables.figures(dice, 3), f"{invented:.1f}"]
        by_case.append(row)
    header = [
        "Method",
        "Slices",
        *tables.ORGANS,
        "Mean",
        f"Surface Dice, {tables.TOLERANCE_MM:g} mm",
        "Median HD95, mm",
    ]
    rows = [
        [name, str(count), *_summary(np.array(values))]
        for (name, count), values in sorted(scores.items(), key=lambda item: item[0][1])
    ]
    report = tables.table(f"Dice over {len(cases)} patients", header, rows)
    if 0 in counts:
        report += "\n" + tables.table(
            "Dice with no labels", ["Case", *tables.ORGANS, "Absent organs, ml found"], by_case
        )
    return report


def _summary(scores: np.ndarray) -> list[str]:
    """Average (patients, measures, organs) per organ, then over organs. Distances may be infinite."""
    dice, surface = tables.mean(scores[:, 0]), tables.mean(scores[:, 1])
    distances = scores[:, 2][~np.isnan(scores[:, 2])]
    median = float(np.median(distances)) if len(distances) else np.nan
    return [
        *tables.figures(np.r_[dice, tables.mean(dice), tables.mean(surface)], 3),
        *tables.figures([median], 1),
    ]
