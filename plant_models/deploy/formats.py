"""The kinds of export. Each has a module with `read_record` and `load`, and one with `write`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

# The record of classes and preprocessing that every export holds, and its model card.
RECORD = "plant_models.json"
CARD = "model_card.md"
# The LiteRT form that stock image-classifier libraries load: a plain photo in, and only labelled scores out.
CLASSIFIER = "litert-classifier"


@dataclass(frozen=True)
class Format:
    reader_module: str
    writer_module: str
    default_name: str  # in the run's folder; an export must have the same suffix
    packages: tuple[str, ...] = ()  # that writing and checking it need

    @property
    def suffix(self) -> str:
        return Path(self.default_name).suffix

    @property
    def is_litert(self) -> bool:
        return self.suffix == ".tflite"

    @property
    def quantised_name(self) -> str:
        return f"{Path(self.default_name).stem}-quantised{self.suffix}"

    @property
    def reader(self) -> ModuleType:
        return import_module(f"plant_models.deploy.{self.reader_module}")

    @property
    def writer(self) -> ModuleType:
        return import_module(f"plant_models.deploy.{self.writer_module}")


FORMATS = {
    "savedmodel": Format("saved_model", "saved_model", "saved_model"),
    "litert": Format("litert", "litert_writer", "model.tflite", ("ai_edge_litert",)),
    CLASSIFIER: Format("litert", "litert_writer", "classifier.tflite", ("ai_edge_litert",)),
    "onnx": Format("onnx_file", "onnx_writer", "model.onnx", ("tf2onnx", "onnxruntime")),
}
EXPORT_NAMES = (
    *(kind.default_name for kind in FORMATS.values()),
    *(kind.quantised_name for kind in FORMATS.values() if kind.is_litert),
)


def card_beside(file: Path) -> Path:
    """Where a single-file export's card is copied to, for people to read."""
    return file.with_name(f"{file.name}.card.md")


def format_of(path: Path) -> Format | None:
    if (path / RECORD).is_file():
        return FORMATS["savedmodel"]
    matching = (kind for kind in FORMATS.values() if kind.suffix and path.suffix.lower() == kind.suffix)
    return next(matching, None) if path.is_file() else None
