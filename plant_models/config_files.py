"""Settings from a TOML file, or from a run's `config.json`."""

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_type_hints

from plant_models.errors import PlantModelsError
from plant_models.registry import MODELS
from plant_models.runs import Run
from plant_models.settings import SETTINGS, DataOptions, data_options, parse_options

DEFAULT_MODEL = "plantxvit"


def with_config(
    config: str | Path | None, model: Any, options: Mapping[str, Any], leaving_out: Collection[str] = ()
) -> tuple[Any, dict[str, Any]]:
    """The model and the parsed options. What the caller gave comes before what the file says."""
    if config is None:
        return model or DEFAULT_MODEL, parse_options(options)
    file = Path(config)
    if not file.exists():
        raise PlantModelsError(f"{file} does not exist. Give --config a TOML file, or a run's config.json.")
    values = _of_run(file) if file.is_dir() or file.suffix.lower() == ".json" else _of_toml(file)
    named = str(values.pop("model", DEFAULT_MODEL))
    if not model and named not in MODELS:
        raise PlantModelsError(
            f"{file} names the model {named!r}, which is not built in, and a config file never runs code. "
            f"Name it with --model FILE.py:FUNCTION, or choose from {', '.join(MODELS)}."
        )
    try:
        stored = {name: value for name, value in parse_options(values).items() if name not in leaving_out}
    except PlantModelsError as error:
        raise PlantModelsError(f"{file}: {error}") from None
    return model or named, stored | parse_options(options)


def _of_run(file: Path) -> dict[str, Any]:
    run = Run.open(file, finished=False) if file.is_dir() else Run.from_config(file)
    settings = {name: value for name, value in asdict(run.settings).items() if name in (*SETTINGS, "model")}
    return settings | data_options(run.options)


def _of_toml(file: Path) -> dict[str, Any]:
    """Tables such as `[training]` only group the settings."""
    try:
        content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise PlantModelsError(f"{file} is not a UTF-8 TOML file ({error}). Write lines such as: epochs = 20") from None
    values: dict[str, Any] = {}
    for name, value in content.items():
        for key, each in value.items() if isinstance(value, dict) else [(name, value)]:
            key = "model" if (name, key) == ("model", "name") else key.replace("-", "_")
            if key in values:
                raise PlantModelsError(f"{file} sets {key} twice. Remove one of them.")
            values[key] = each
    for name, value in data_options(values).items():
        kind = get_type_hints(DataOptions)[name]
        if not isinstance(value, kind):
            raise PlantModelsError(f"{file}: {name} must be {'true or false' if kind is bool else 'text in quotes'}.")
    return values
