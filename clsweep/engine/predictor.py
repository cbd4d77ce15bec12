"""A finished run as a classifier."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor

from clsweep.data.decode.images import decode, squared
from clsweep.data.decode.levels import Span
from clsweep.data.images import Images, send
from clsweep.data.io.listing import local_file
from clsweep.data.manifest import Manifest
from clsweep.engine.evaluation import features_of
from clsweep.engine.features import inference_batch_size
from clsweep.engine.member import load_state
from clsweep.engine.structure import Structure
from clsweep.engine.train import ModelContext
from clsweep.errors import InputError
from clsweep.learners.batch import Batch
from clsweep.randomness import Draws, generators_restored, seeded
from clsweep.runs.stored import stored_run
from clsweep.store.files import Store
from clsweep.store.migrations.backbone import for_stored_code
from clsweep.store.results import Results

if TYPE_CHECKING:
    import pandas as pd

ImageInput = str | os.PathLike[str] | Image.Image
_NEVER = torch.iinfo(torch.long).max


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
        parts = [logits_BC.float().cpu() for _, logits_BC in self._scored(self._batches_of(images))]
        return torch.cat(parts) if parts else torch.empty(0, len(self.class_names))

    def predict(self, images: Iterable[ImageInput]) -> list[str]:
        return self._predicted(self._batches_of(images))

    def features(self, images: Iterable[ImageInput]) -> Tensor:
        """A row for each image, on the CPU: what the learner's `encode` hands to its head."""
        parts = [features_of(encoded).float().cpu() for encoded, _ in self._scored(self._batches_of(images))]
        return torch.cat(parts) if parts else self.features([Image.new("RGB", (1, 1))])[:0]

    def test_predictions(self) -> "pd.DataFrame":
        """A row for each test image that the run scores: `true_class`, `predicted_class`, `correct`, any `domain`."""
        import pandas as pd

        images, rows = self._test_set
        # In the run's own batches, since a batch decides the rounding, and a learner may let it vote.
        predicted = self._predicted(map(images.to(self._device).take, rows.split(inference_batch_size(self._device))))
        true = [self.class_names[label] for label in images.labels_N[rows].tolist()]
        frame = pd.DataFrame({"true_class": true, "predicted_class": predicted}, pd.Index(rows.tolist(), name="image"))
        frame["correct"] = frame["true_class"] == frame["predicted_class"]
        if images.domains_N is not None:
            frame["domain"] = [self._model.manifest.domain_names[each] for each in images.domains_N[rows].tolist()]
        return frame.sort_index()

    def test_images(self, numbers: Iterable[int] | None = None) -> Iterator[Image.Image]:
        """As they are stored, by their index in `test_predictions()`. By default, one for each of its rows."""
        images, rows = self._test_set
        for number in sorted(rows.tolist()) if numbers is None else numbers:
            if number not in range(len(images)):
                raise InputError(f"There is no test image {number!r}. They count from 0 to {len(images) - 1}.")
            yield Image.fromarray(np.array(images.pixels[int(images.index_N[int(number)])]))

    def test_accuracy(self) -> float:
        """Score the run's test set again. For a run on the test split this is its `a_last`."""
        return 100 * float(self.test_predictions()["correct"].mean())

    @cached_property
    def _test_set(self) -> tuple[Images, Tensor]:
        """The images, and the rows that are scored, in the order of the run's last evaluation."""
        manifest, history = self._model.manifest, self._history
        images = Images.load(self._store, manifest, self._run.dataset, "test")
        rows = _rows_by_class(images.labels_N, history.classes)
        if images.domains_N is None or not history.domains or self._run.validation:
            return images, rows
        first_tasks = torch.full((len(manifest.domain_names), len(self.class_names)), _NEVER)
        for end in reversed(history.task_ends):
            for name, correct in end.by_domain.items():
                first_tasks[manifest.domain_names.index(name), history.classes[: len(correct)]] = end.task
        tasks_N, order = first_tasks[images.domains_N[rows], images.labels_N[rows]].sort(stable=True)
        return images, rows[order[tasks_N < _NEVER]]

    def _batches_of(self, images: Iterable[ImageInput]) -> Iterator[Tensor]:
        """Only one batch is decoded at a time."""
        waiting = iter([images] if isinstance(images, str | os.PathLike | Image.Image) else images)
        while part := list(islice(waiting, inference_batch_size(self._device))):
            pixels_BSS3 = torch.from_numpy(np.stack([_pixels(image, self._model.manifest) for image in part]))
            yield send(pixels_BSS3, self._device).permute(0, 3, 1, 2)

    def _predicted(self, batches: Iterable[Tensor]) -> list[str]:
        labels = (label for _, logits_BC in self._scored(batches) for label in logits_BC.argmax(dim=-1).tolist())
        return [self.class_names[label] for label in labels]

    def _scored(self, batches: Iterable[Tensor]) -> Iterator[tuple[Any, Tensor]]:
        """The encoding and the logits of each batch of uint8 pixels."""
        # A stream may leave classes out, and their untrained scores mean nothing.
        seen_C = torch.isin(torch.arange(len(self.class_names)), torch.tensor(self._history.classes)).to(self._device)
        learner, samples = self._learner.eval(), self._history.evaluations[-1].samples
        for number, pixels_B3SS in enumerate(batches):
            load = partial(self._model.transforms.for_testing, pixels_B3SS)
            batch = Batch(load, self._model.setup.vit, self._run.tasks - 1)
            with generators_restored(self._device), torch.no_grad():
                # A learner that draws at random gets the draws of its last evaluation.
                Draws(self._run.seed, "test", samples, number, device=self._device).resume()
                encoded = learner.encode(batch)
                logits_BC = learner.logits(encoded).masked_fill(~seen_C, -torch.inf)
            learner._logged.clear()
            yield encoded, logits_BC


def _rows_by_class(labels_N: Tensor, classes: list[int]) -> Tensor:
    """The rows of these classes, in their order."""
    places_C = torch.full((max(int(labels_N.max()), *classes) + 1,), _NEVER)
    places_C[classes] = torch.arange(len(classes))
    places_N, rows = places_C[labels_N].sort(stable=True)
    return rows[places_N < _NEVER]


def _pixels(image: ImageInput, manifest: Manifest) -> np.ndarray:
    """Exactly as the training images were prepared."""
    levels = {depth: Span(*span) for depth, span in manifest.levels.items()}
    if isinstance(image, Image.Image):
        return squared(image, manifest.side, levels).pixels
    if not isinstance(image, str | os.PathLike):
        raise InputError(f"An image is a path or a PIL image, not a {type(image).__name__}.")
    path = Path(os.path.expanduser(image))  # noqa: PTH111
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    return decode(local_file((str(path),), path), manifest.side, levels).pixels
