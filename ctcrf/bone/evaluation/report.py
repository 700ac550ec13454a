"""The tables and the plot that `ctcrf evaluate bone` gives."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from ctcrf.bone.evaluation.scores import TOLERANCE_MM, Scores, best_threshold_dice, score_session, share
from ctcrf.bone.evaluation.stability import low_dose_dice, phase_dice
from ctcrf.bone.methods import METHODS
from ctcrf.bone.model import BoneModel
from ctcrf.bone.session import BoneSession
from ctcrf.bone.training.examples import load_labelled
from ctcrf.bone.training.labelled import read_scan
from ctcrf.datasets import Case
from ctcrf.files import replacing
from ctcrf.hounsfield import prepare_ct
from ctcrf.io.scans import read_volume
from ctcrf.markdown import table
from ctcrf.progress import Progress, silent

_PUBLISHED_DICE = {
    "unary-1": 0.902,
    "unary-2": 0.923,
    "base": 0.947,
    "base+": 0.954,
    "base++": 0.966,
    "full": 0.982,
}
_COLUMNS = (
    "SV precision",
    "SV recall",
    "SV Dice",
    "ROC area",
    "Boundary recall",
    "Ceiling",
    "Precision",
    "Recall",
    "Dice",
)


def report_complete(cases: Sequence[Case], models: Sequence[BoneModel], progress: Progress = silent) -> str:
    """Return Table 1 as means over completely labelled cases, and the default method case by case."""
    scores: dict[str, list[Scores]] = {name: [] for name in (*_PUBLISHED_DICE, "default")}
    rows = []
    for number, (case, model) in enumerate(zip(cases, models, strict=True)):
        ct, labels = load_labelled(case)
        for done, name in enumerate(scores):
            progress(case.name, (number + done / len(METHODS)) / len(cases))
            session = BoneSession(ct, method=name, model=model)
            scores[name].append(score_session(session, labels))
        in_organs_ml = np.nan
        if (case.ct.parent / "organs.nii.gz").exists():
            organs = read_scan(case.ct.parent, "organs").array > 0
            in_organs_ml = np.count_nonzero(organs & (session.labels().array == 1)) * ct.voxel_ml
        rows.append(
            [
                *scores["default"][-1][-3:],
                best_threshold_dice(ct, labels),
                in_organs_ml,
                low_dose_dice(ct, model),
            ]
        )
    means = [
        [name, _PUBLISHED_DICE.get(name, np.nan), *np.mean(found, axis=0)[:-2]]
        for name, found in scores.items()
    ]
    titles = ["Dice", f"Surface Dice, {TOLERANCE_MM:g} mm", "95 % distance, mm", "Best threshold's Dice"]
    by_case = [
        *([case.name, *row] for case, row in zip(cases, rows, strict=True)),
        ["Mean", *np.mean(rows, axis=0)],
    ]
    return (
        "SV: over the supervoxels left after pruning, as in the paper. The last three: over voxels.\n\n"
        f"{table(['Method', 'Published SV Dice', *_COLUMNS], means)}\n\n"
        f"{table(['Default method', *titles, 'In organs, ml', 'Dice with low-dose copy'], by_case)}"
    )


def report_partial(cases: Sequence[Case], models: Sequence[BoneModel]) -> str:
    """Return the default method's recall where only some bones are labelled. Metal counts as found."""
    rows = []
    for case, model in zip(cases, models, strict=True):
        ct, labels = load_labelled(case)
        rows.append([case.name, share(labels == 1, model.predict(ct).array > 0)])
    return table(["Partly labelled", "Recall"], rows)


def report_phases(paths: Sequence[Path], model: BoneModel) -> str:
    """Return the Dice between the results for each two scans of one patient."""
    scans = {str(number + 1): prepare_ct(read_volume(path)) for number, path in enumerate(paths)}
    rows = [[f"{a} and {b}", phase_dice(scans[a], scans[b], model)] for a, b in combinations(scans, 2)]
    return table(["Phases", "Dice once aligned"], rows)


def plot_weights(model: BoneModel, path: Path) -> None:
    """Draw the standardised weights of the paper's classifiers, as in its Fig. 4b."""
    from matplotlib.figure import Figure

    weights = model.weights("unary-1") | model.weights("unary-2")
    figure = Figure((9, 6), dpi=100, layout="constrained")
    for axes, (title, named) in zip(figure.subplots(1, 3, sharey=True), weights.items(), strict=True):
        axes.barh(list(named), list(named.values()))
        axes.set(
            title=f"{title}: {list(named.values()).count(0)} removed", ylim=(len(named), -1), xlabel="Weight"
        )
        axes.grid(alpha=0.3)
    with replacing(path) as scratch:
        figure.savefig(scratch)
