"""From a folder's cases to a model, with a model for each fold that has not seen that fold's patients."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from ctcrf.errors import InputError
from ctcrf.hounsfield import prepare_ct
from ctcrf.network.runtime import Network
from ctcrf.organs.default import Weights
from ctcrf.organs.lattice import Lattice
from ctcrf.organs.model import OrganModel
from ctcrf.organs.network import find_organs
from ctcrf.organs.paper.population import Aligned, PaperSettings, Population, align_patient, fit_population
from ctcrf.organs.training.weights import Patient, collect_examples, fit_weights
from ctcrf.organs.window import CLASSES
from ctcrf.orientation import canonical
from ctcrf.progress import Progress, part, silent
from ctcrf.structures import PAINTED_BACKGROUND
from ctcrf.volume import Volume

_FIELD_PATIENTS = 10
_PAPER_PATIENTS = 30


class Labelled(Protocol):
    """A named scan with labels on its grid, such as `datasets.Case`."""

    @property
    def name(self) -> str:
        """What messages call it."""

    def load(self) -> tuple[Volume, Volume]:
        """Read the scan and its labels."""


def load_canonical(case: Labelled) -> tuple[Volume, np.ndarray]:
    """Return a case's checked, canonical scan, and its labels on that grid with 255 as background."""
    ct, labels = case.load()
    try:
        prepared = prepare_ct(ct, allow_windowed=True)
    except InputError as error:
        raise InputError(f"Case {case.name}: {error}") from error
    array = np.array(canonical(labels).array, np.uint8, order="C")
    array[array == PAINTED_BACKGROUND] = 0
    return prepared, array


class Trainer:
    """Fits everything but the network, on any subset of some cases. Scans are read one at a time.

    Args:
        networks: For each fold, a network that has not seen it. Case n is in fold n modulo their number.
    """

    def __init__(
        self, cases: Sequence[Labelled], networks: Sequence[Network], progress: Progress = silent
    ) -> None:
        self.cases, self.networks = cases, networks
        self._examples, self._with_organs = [], []
        for number in range(len(cases)):
            stage = part(progress, number / len(cases), (number + 1) / len(cases))
            with threadpool_limits(1):
                patient = self._patient(number)
                self._examples.append(collect_examples(patient, number, len(cases), stage))
            self._with_organs.append(bool(((patient.truth > 0) & (patient.truth < CLASSES)).any()))
        if not any(self._with_organs):
            raise InputError("No case has a label for liver, kidneys, gallbladder or spleen (1 to 5).")

    def weights(self, start: Weights, numbers: Sequence[int], progress: Progress = silent) -> Weights:
        """Train the default method on the cases with these numbers."""
        patients = map(self._patient, _spread(numbers, _FIELD_PATIENTS))
        with threadpool_limits(1):
            return fit_weights(start, [self._examples[n] for n in numbers], patients, progress)

    def population(self, settings: PaperSettings, progress: Progress = silent) -> Population:
        """Train the paper's models on the cases that have organs, or on a selection if they are many."""
        numbers = _spread([number for number, some in enumerate(self._with_organs) if some], _PAPER_PATIENTS)

        def aligned(number: int) -> Aligned:
            return align_patient(*load_canonical(self.cases[number]), settings.range_hu)

        with threadpool_limits(1):
            return fit_population(aligned, numbers, settings, progress=progress)

    def _patient(self, number: int) -> Patient:
        ct, labels = load_canonical(self.cases[number])
        lattice = Lattice(ct)
        return Patient.of(lattice, labels, find_organs(lattice, self.networks[number % len(self.networks)]))


def fit_model(start: OrganModel, cases: Sequence[Labelled], progress: Progress = silent) -> OrganModel:
    """Go on training a model, except its network."""
    trainer = Trainer(cases, [start.network()], part(progress, 0, 0.6))
    weights = trainer.weights(start.weights, range(len(cases)), part(progress, 0.6, 0.7))
    return OrganModel(start.onnx, weights, trainer.population(PaperSettings(), part(progress, 0.7, 1)))


def _spread(items: Sequence[int], count: int) -> list[int]:
    return [items[n] for n in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))]
