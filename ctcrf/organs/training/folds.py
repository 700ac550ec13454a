"""Training with three fixed folds, so that every patient also gets a model that has not seen them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ctcrf.errors import InputError
from ctcrf.files import make_folder, replacing
from ctcrf.network import require_training_extra
from ctcrf.network.runtime import Network
from ctcrf.organs.model import OrganModel
from ctcrf.organs.paper.population import PaperSettings
from ctcrf.organs.training.fitting import Labelled, Trainer, load_canonical
from ctcrf.organs.training.store import store_scan
from ctcrf.organs.training.weights import untrained
from ctcrf.progress import Progress, part, silent

FOLDS = 3
_PLAN = "folds.json"


@dataclass(frozen=True)
class NetworkSettings:
    """How to train a new network.

    Attributes:
        steps: For each fold's network. The final one goes on from the first fold's for half as many again.
        bfloat16: About twice as fast on processors that have it, and far slower on others.
        extras: Further scans, mostly without organs, that only the networks see, and only now and then.
    """

    steps: int
    bfloat16: bool = False
    extras: Sequence[Labelled] = field(default=(), repr=False)

    @property
    def final_steps(self) -> int:
        """The steps of the network that sees all cases."""
        return self.steps * 3 // 2


def train_organs(
    cases: Sequence[Labelled],
    work: Path,
    start: OrganModel | NetworkSettings,
    *,
    paper: PaperSettings | None = None,
    progress: Progress = silent,
) -> OrganModel:
    """Return a model trained on all cases, and leave in `work` what `held_out_models` reads.

    Args:
        work: A folder for checkpoints. Run again with the same one to resume a network's training.
        start: A model to go on from, whose network is kept; or settings, to train everything anew.
    """
    folds = min(FOLDS, len(cases))
    if isinstance(start, OrganModel):
        _check_plan(work, cases, None)
        networks, weights, first = [start.onnx] * (folds + 1), start.weights, 0.0
    else:
        if folds < FOLDS:
            raise InputError(f"Training a network needs at least {FOLDS} cases, not {len(cases)}.")
        _check_plan(work, cases, [start.steps, start.final_steps])
        weights, first = untrained(), 0.9
        networks = _train_networks(cases, work, start, part(progress, 0, first))
    progress = part(progress, first, 1)
    trainer = Trainer(cases, [Network(onnx) for onnx in networks[:-1]], part(progress, 0, 0.55))
    population = trainer.population(paper or PaperSettings(), part(progress, 0.55, 0.75))
    for fold in range(folds if folds > 1 else 0):
        others = [number for number in range(len(cases)) if number % folds != fold]
        learnt = trainer.weights(weights, others, part(progress, 0.75 + 0.06 * fold, 0.81 + 0.06 * fold))
        # The paper's models have seen every patient, so a fold's model goes without them.
        OrganModel(networks[fold], learnt, replace(population, methods={})).save(work / f"fold{fold}.ctcrf")
    return OrganModel(
        networks[-1], trainer.weights(weights, range(len(cases)), part(progress, 0.93, 1)), population
    )


def held_out_models(cases: Sequence[Labelled], work: Path) -> list[OrganModel]:
    """Return for each case the model that `train_organs` trained without it."""
    names = _read_plan(work)["cases"]
    if unknown := [case.name for case in cases if case.name not in names]:
        raise InputError(f"Case {unknown[0]} was no part of the training in {work}. Measure it with --model.")
    models = [OrganModel.load(work / f"fold{fold}.ctcrf") for fold in range(min(FOLDS, len(names)))]
    return [models[names.index(case.name) % len(models)] for case in cases]


def _read_plan(work: Path) -> dict[str, list]:
    try:
        plan = json.loads((work / _PLAN).read_bytes())
        return {"cases": list(plan["cases"]), "steps": plan["steps"]}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{work} is not the --work folder of a training: it has no valid {_PLAN}."
        ) from error


def _check_plan(work: Path, cases: Sequence[Labelled], steps: list[int] | None) -> None:
    """Refuse to resume another training, whose networks would have seen other patients."""
    plan = {"cases": [case.name for case in cases], "steps": steps}
    if (work / _PLAN).exists() and _read_plan(work) != plan:
        raise InputError(f"{work} holds a training on other cases or settings. Choose another --work folder.")
    make_folder(work / "scans" if steps else work)
    with replacing(work / _PLAN) as scratch:
        scratch.write_text(json.dumps(plan))


def _train_networks(
    cases: Sequence[Labelled], work: Path, settings: NetworkSettings, progress: Progress
) -> list[np.ndarray]:
    """Return each fold's network, and last the one that has seen all cases."""
    require_training_extra()
    from ctcrf.organs.training.network import fit_network

    stems = []
    for number, case in enumerate([*cases, *settings.extras]):
        progress("Reading the cases", 0.02 * number / (len(cases) + len(settings.extras)))
        stems.append(work / "scans" / str(number))
        store_scan(stems[-1], *load_canonical(case))
    return [
        fit_network(
            [stem for number, stem in enumerate(stems[: len(cases)]) if number % FOLDS != fold],
            stems[len(cases) :],
            work / f"fold{fold}.pt" if fold < FOLDS else work / "final.pt",
            steps=settings.steps if fold < FOLDS else settings.final_steps,
            start=None if fold < FOLDS else work / "fold0.pt",
            bfloat16=settings.bfloat16,
            seed=fold,
            progress=part(progress, 0.02 + 0.245 * fold, 0.265 + 0.245 * fold),
        )
        for fold in range(FOLDS + 1)
    ]
