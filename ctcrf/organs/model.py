"""The trained organ model: a network, the default method's weights and the paper's models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ctcrf.archive import Arrays, open_archive, prefixed, save_archive, under
from ctcrf.files import PathLike
from ctcrf.network.runtime import Network
from ctcrf.organs.default import Weights
from ctcrf.organs.paper.population import Population
from ctcrf.progress import Progress, silent
from ctcrf.volume import Image, Volume

if TYPE_CHECKING:
    from ctcrf.datasets import Case

SHIPPED = Path(__file__).parents[1] / "models" / "organs.ctcrf"
_KIND, _VERSION = "organ model", 1


@dataclass(frozen=True, eq=False)
class OrganModel:
    """Everything that `segment_organs` needs. It holds weights only: no scan, and no patient's name.

    Attributes:
        onnx: The network's bytes.
        weights: The default method's unary and pairwise terms.
        population: The paper's features and models.
    """

    onnx: np.ndarray
    weights: Weights
    population: Population

    @classmethod
    def load(cls, path: PathLike | None = None) -> "OrganModel":
        """Read a model file, or the shipped model."""
        if not path:
            return _shipped()
        with open_archive(path, _KIND, _VERSION) as (_, arrays):
            return cls.from_arrays(arrays)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically."""
        save_archive(path, _KIND, _VERSION, {}, self.to_arrays())

    def fit(self, cases: Sequence["Case"], progress: Progress = silent) -> "OrganModel":
        """Return a model that has also learnt from finished patients. The network stays as it is."""
        from ctcrf.organs.training.fitting import fit_model

        return fit_model(self, cases, progress=progress)

    def predict(self, image: Image, progress: Progress = silent) -> Volume:
        """Segment a CT automatically, by the default method."""
        from ctcrf.organs.session import segment_organs

        return segment_organs(image, model=self, progress=progress)

    def network(self) -> Network:
        """Return the network, ready to run."""
        return Network(self.onnx)

    def to_arrays(self) -> Arrays:
        """Return what a file holds."""
        parts = prefixed("default", self.weights.to_arrays()) | prefixed("paper", self.population.to_arrays())
        return {"network": self.onnx, **parts}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "OrganModel":
        """Undo `to_arrays`."""
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("some weights are not numbers")
        weights = Weights.from_arrays(under("default", arrays))
        return cls(arrays["network"], weights, Population.from_arrays(under("paper", arrays)))


@cache
def _shipped() -> OrganModel:
    return OrganModel.load(SHIPPED)
