"""Flags for the command line, made from the declarations in `settings.py`."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

from typer import Option

import plant_models
from plant_models.errors import PlantModelsError
from plant_models.settings import SETTINGS, TYPES, DataOptions, parse_setting

Command = Callable[..., None]
# It acts as it is parsed, before any other option can start Keras, and the command itself is given None.
DeviceName = Annotated[
    str | None,
    Option(
        "--device",
        is_eager=True,
        callback=lambda name: plant_models.use_device(name) if name else None,
        help="cpu, gpu, or a GPU's number as in gpu:1. Default: a GPU if one works.",
    ),
]


def with_data_options(command: Command) -> Command:
    """Gives a command's `**options` a flag for each way to read labels."""
    return _with_flags(command, dict(_data_flags()))


def with_settings(command: Command) -> Command:
    """The same, and a flag for each of the main settings, `--set` for the others, and `--config`."""
    flags = {}
    for name, about in SETTINGS.items():
        if about["flag"]:
            choices = f"{', '.join(about['choices'])}. " if about["choices"] else ""
            flags[name] = Annotated[TYPES[name] | None, Option(help=choices + about["help"])]
    others = ", ".join(name for name in SETTINGS if name not in flags)
    flags["set"] = Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help=f"Any setting above, or one of: {others}.")
    ]
    flags["config"] = Annotated[Path | None, Option(help="Settings from a TOML file, or from a run's config.json.")]
    return _with_flags(command, flags | dict(_data_flags()))


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that were used, with each `--set` as one of its own."""
    used = {name: value for name, value in options.items() if value is not None}
    for name, value in key_values(used.pop("set", None), "--set KEY=VALUE, as in --set blocks=6"):
        name = name.strip().replace("-", "_")
        if name not in SETTINGS:
            raise PlantModelsError(f"--set cannot take {name!r}. Choose from {', '.join(sorted(SETTINGS))}.")
        if name in used:
            raise PlantModelsError(f"{name} is given twice. Leave one out.")
        used[name] = parse_setting(name, value)
    return used


def key_values(texts: list[str] | None, form: str) -> list[tuple[str, str]]:
    if wrong := [text for text in texts or [] if "=" not in text]:
        raise PlantModelsError(f"{wrong[0]!r} has no equals sign. Write {form}.")
    return [(text.partition("=")[0], text.partition("=")[2]) for text in texts or []]


def _data_flags() -> Iterator[tuple[str, Any]]:
    for name, hint in get_type_hints(DataOptions, include_extras=True).items():
        kind, text = get_args(hint)
        if name != "hold_out":  # only a sweep can use it
            yield name, Annotated[kind | None, Option(help=text)]


def _with_flags(command: Command, flags: dict[str, Any]) -> Command:
    *own, _ = inspect.signature(command).parameters.values()
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in flags.items()
    ]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
    return command
