"""Tasks of AbdominalOrganCRF."""

from types import SimpleNamespace
from typing import Any

import numpy as np

import ctcrf
from ctcrf.boxes import whole
from ctcrf.phantom import Phantom
from ctcrf.progress import Progress, part, silent
from ctcrf.structures import ORGAN_STRUCTURES, PAINTED_BACKGROUND
from CTCRFSlicer.worker.layers import Layer, compose
from CTCRFSlicer.worker.messages import Annotation, OrganSettings, Round
from CTCRFSlicer.worker.results import model_version, pack


def _session(
    state: SimpleNamespace, progress: Progress, settings: OrganSettings, annotation: Annotation
) -> Any:
    """Return the session for these settings, with `state.prediction` up to date with the annotation."""
    key = settings.method, model_version(settings.model), settings.landmarks
    if state.settings != key:
        state.session = None  # Frees the old session before the new one needs the memory.
        state.session = ctcrf.OrganSession(
            state.scan,
            method=settings.method,
            model=ctcrf.OrganModel.load(settings.model) if settings.model else None,
            landmarks=settings.landmarks,
            progress=part(progress, 0, 0.6),
        )
        state.settings, state.stamp, progress = key, None, part(progress, 0.6, 1)
    if state.stamp != annotation.stamp:
        labels = state.scan.with_array(compose(annotation.layers, whole(state.scan.shape)))
        state.session.set_labels(labels, annotation.slices)
        state.prediction = state.session.update(progress)
        state.changed_ml = None if state.stamp is None else state.session.changed_ml
        state.stamp = annotation.stamp
    return state.session


def update(
    state: SimpleNamespace,
    progress: Progress,
    *,
    settings: OrganSettings,
    annotation: Annotation,
    uncertainty: bool,
    plane: str | None,
) -> Round:
    """Retrain and predict; if asked, also map the uncertainty and suggest a slice of `plane`."""
    session = _session(state, progress, settings, annotation)
    return Round(
        pack(state.scan, state.prediction, annotation.structures),
        state.changed_ml,
        session.uncertainty() if uncertainty else None,
        session.suggest_slice(plane) if plane else None,
    )


def learn(
    state: SimpleNamespace, progress: Progress, *, settings: OrganSettings, annotation: Annotation, path: str
) -> None:
    """Save the model with this patient folded in."""
    session = _session(state, part(progress, 0, 0.5), settings, annotation)
    session.learn(part(progress, 0.5, 1)).save(path)


def rehearse(state: SimpleNamespace, phantom: Phantom, everything: bool) -> None:
    """Run the tasks on the phantom."""
    organs = phantom.organs.array
    index = int(np.count_nonzero(organs, axis=(1, 2)).argmax())
    drawn = np.where(organs[index], organs[index], PAINTED_BACKGROUND).astype(np.uint8)[None]
    layer = Layer(drawn, (index, 0, 0), {value: value for value in np.unique(drawn).tolist()})
    annotation = Annotation("one slice", [layer], [("axial", index)], list(ORGAN_STRUCTURES))
    for method in ("default", "crf-ILAH", "crf-mrf-IL") if everything else ("default",):
        update(
            state,
            silent,
            settings=OrganSettings(method),
            annotation=annotation,
            uncertainty=True,
            plane="axial",
        )
