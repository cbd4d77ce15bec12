"""A finished run as a classifier."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor

from clsweep.data.decode.images import decode, squared
from clsweep.data.decode.levels import Span
from clsweep.data.images import Images
from clsweep.data.io.listing import local_file
from clsweep.data.manifest import Manifest
from clsweep.engine.evaluation import seen_logits
from clsweep.engine.features import inference_batch_size
from clsweep.engine.member import load_state
from clsweep.engine.structure import Structure
from clsweep.engine.train import ModelContext
from clsweep.errors import InputError
from clsweep.learners.batch import Batch
from clsweep.randomness import seeded
from clsweep.runs.stored import stored_run
from clsweep.store.files import Store
from clsweep.store.migrations.backbone import for_stored_code
from clsweep.store.results import Results

ImageInput = str | os.PathLike[str] | Image.Image


class TrainedModel:
    """Made by `clsweep.load_model`."""

    def __init__(
        self,
        store: Store,
        run_id: str,
        device: str | torch.device,
        learner: str | None = None,
        trust_code: bool = False,
    ) -> None:
        results, self._store, self._device = Results(store), store, torch.device(device)
        result = results.find(run_id)
        self._run = run = stored_run(store, result, learner, trust_code)
        if run.learner.is_oracle:
            raise InputError(f"Run {result['id']} is an oracle: it needs each image's true task, so it cannot predict.")
        model = ModelContext.load(store, run, self._device)
        self._model = model if run.code.is_builtin else for_stored_code(model)
        with seeded(run.seed, "initial weights"):
            self._learner = run.code.learner_class()(run.learner, self._model.setup).to(self._device)
        structure = None if run.code.is_builtin else Structure(self._learner)
        load_state(self._learner, safetensors.torch.load(results.model(result)), structure, self._device)
        [self._history] = results.histories([result])
        self.class_names: list[str] = self._model.manifest.class_names[: self._model.setup.classes]
        #: As the run stored them.
        self.metrics: dict[str, float | None] = result["metrics"]

    def logits(self, images: Iterable[ImageInput]) -> Tensor:
        """A row for each image and a column for each of `class_names`, on the CPU."""
        rows = [_pixels(image, self._model.manifest) for image in images]
        if not rows:
            return torch.empty(0, len(self.class_names))
        return self._logits(Images.of(np.stack(rows), torch.zeros(len(rows))), torch.arange(len(rows)))

    def predict(self, images: Iterable[ImageInput]) -> list[str]:
        return [self.class_names[label] for label in self.logits(images).argmax(dim=-1)]

    def test_accuracy(self) -> float:
        """Score the run's test set again. For a run on the test split this is its `a_last`."""
        images = Images.load(self._store, self._model.manifest, self._run.dataset, "test")
        is_scored_N = torch.isin(images.labels_N, torch.tensor(self._history.classes))
        if images.domains_N is not None and self._history.domains and not self._run.validation:
            numbers = list(map(self._model.manifest.domain_names.index, self._history.domain_totals))
            is_scored_N &= torch.isin(images.domains_N, torch.tensor(numbers))
        rows = is_scored_N.nonzero().flatten()
        return 100 * (self._logits(images, rows).argmax(dim=-1) == images.labels_N[rows]).double().mean().item()

    def _logits(self, images: Images, rows: Tensor) -> Tensor:
        # A stream may leave classes out, and their untrained scores mean nothing.
        seen_C = torch.isin(torch.arange(len(self.class_names)), torch.tensor(self._history.classes))
        images, seen_C = images.to(self._device), seen_C.to(self._device)
        parts = []
        for rows_B in rows.split(inference_batch_size(self._device)):
            load = partial(self._model.transforms.for_testing, images.take(rows_B))
            batch = Batch(load, self._model.setup.vit, self._run.tasks - 1)
            parts.append(seen_logits(self._learner, batch, seen_C).float().cpu())
        return torch.cat(parts)


def _pixels(image: ImageInput, manifest: Manifest) -> np.ndarray:
    """Exactly as the training images were prepared."""
    levels = {depth: Span(*span) for depth, span in manifest.levels.items()}
    if isinstance(image, Image.Image):
        return squared(image, manifest.side, levels).pixels
    path = Path(os.path.expanduser(image))  # noqa: PTH111
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    return decode(local_file((str(path),), path), manifest.side, levels).pixels
