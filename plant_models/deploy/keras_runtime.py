"""A run's own Keras model, and the function from a batch to answers that every export is traced from."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from plant_models import backend
from plant_models.architectures.networks import load_network, with_features
from plant_models.deploy.runtime import POSTPROCESSING, Batched, Runtime
from plant_models.evaluation.calibration import Calibration
from plant_models.runs import Run, RunLike, open_run

_trained: ContextVar[dict[object, Any] | None] = ContextVar("trained", default=None)


def load_model(run: RunLike) -> Any:
    """A run's `keras.Model`: from RGB in 0..255, preprocessed as `run.preprocessing` says, to logits."""
    run = open_run(run)
    if (trained := _trained.get()) and run.model_file.exists() and (key := _identity(run.model_file)) in trained:
        return trained[key]
    return load_network(run.model_file, run.settings.model)


@contextmanager
def keeping_trained_model() -> Iterator[None]:
    """Within the block, `load_model` gives the model that `save_model` was given, and does not read it back."""
    outer = _trained.get()
    token = _trained.set({} if outer is None else outer)
    try:
        yield
    finally:
        _trained.reset(token)


def save_model(model: Any, file: Path) -> None:
    model.save(file)
    if (trained := _trained.get()) is not None:
        trained[_identity(file)] = model


def _identity(file: Path) -> object:
    """It stays the same when the file is moved into its place."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def keras_network(run: Run, model: Any) -> Runtime:
    network = backend.compiled(with_features(model, run.spec), model)
    names = {"features", *(tensor.name for tensor in model.inputs)}
    size = backend.current_device().pictures_at_once(run.preprocessing.size)
    return Batched(lambda batch: network({name: batch[name] for name in batch if name in names}), size)


def answering(run: Run, model: Any) -> Runtime:
    """From a batch's tensors to its answers."""
    network, calibration = with_features(model, run.spec), Calibration.of(run)

    def answer(batch: Any) -> Any:
        outputs = network(batch)
        with backend.tf.name_scope(POSTPROCESSING):
            return calibration.postprocess(outputs, backend.keras.ops)

    return answer


def with_copy(answer: Runtime) -> Runtime:
    """An app that reads output 1 as the probabilities must not get another number there, and so always class 0."""

    def copying(batch: Any) -> Any:
        answers = answer(batch)
        # Changes nothing, but makes a tensor of its own: a runtime may fill only one buffer for each.
        return answers | {"probabilities_copy": backend.tf.abs(answers["probabilities"])}

    return copying


def traced_on_pixels(model: Any, function: Runtime, photos: int | None) -> Any:
    """`function` as a TensorFlow function of `prepared`, a batch of uint8 pictures."""
    spec = backend.tf.TensorSpec((photos, *model.input.shape[1:]), "uint8", "prepared")
    return backend.tf.function(lambda prepared: function({"image": prepared}), input_signature=[spec], autograph=False)


def weights_holder(model: Any) -> Any:
    """Tracks only the variables, so that loading an export needs no Keras."""
    holder = backend.tf.Module()
    holder.weights = [variable.value for variable in model.variables]
    return holder
