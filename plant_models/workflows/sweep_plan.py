"""The runs of a sweep: every combination of models, varied settings, seeds and folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from plant_models.architectures.networks import architecture_of
from plant_models.data.cache import key_of
from plant_models.errors import PlantModelsError
from plant_models.registry import ModelLike
from plant_models.runs import Run, folder_suffix, is_run, model_slug
from plant_models.settings import SETTINGS, parse_setting

MAX_RUNS = 10_000
# These decide the split or have an option of their own.
_VARIABLE = [name for name in SETTINGS if name not in ("seed", "split_seed", "folds", "fold")]


@dataclass(frozen=True)
class Job:
    model: ModelLike
    model_name: str
    varied: dict[str, Any]  # what tells its row of the summary from the others
    options: dict[str, Any]
    tag: str = ""  # ends the name where another job has it too

    @property
    def setting(self) -> str:
        return ", ".join(
            str(value) if name == "model" else f"{name.replace('_', ' ')} {value}"
            for name, value in self.varied.items()
        )

    @property
    def name(self) -> str:
        parts = {name: value for name, value in sorted(self.varied.items()) if name != "model"}
        parts |= {name: self.options[name] for name in ("seed", "fold") if name in self.options}
        return model_slug(self.model_name) + folder_suffix(parts.items()) + self.tag


def plan_jobs(
    models: Sequence[ModelLike], vary: Mapping[str, Sequence[Any]], seeds: int, folds: int, options: Mapping[str, Any]
) -> list[Job]:
    """Seed by seed, so that a sweep stopped early has tried every setting."""
    axes = {name.replace("-", "_"): values for name, values in vary.items()}
    models = [each.strip() if isinstance(each, str) else each for each in axes.pop("model", models)]
    named = {architecture_of(model).name: model for model in models}
    if len(named) < len(set(models)):
        raise PlantModelsError("Two of the models have the same file and function name. Rename one of them.")
    axes = {name: _typed(name, values, options) for name, values in axes.items()}
    if len(named) > 1 or not axes:
        axes = {"model": list(named)} | axes
    if seeds < 1 or folds < 0 or folds == 1:
        raise PlantModelsError("--seeds must be at least 1, and --folds at least 2.")
    count = seeds * max(folds, 1)
    for values in axes.values():
        count *= len(values)
    if count > MAX_RUNS:
        raise PlantModelsError(f"That is {count:,} runs, and a sweep takes at most {MAX_RUNS:,}. Vary less.")

    first = options.get("seed", 0)
    jobs = []
    for seed, fold, *values in product(range(first, first + seeds), range(max(folds, 1)), *axes.values()):
        varied = dict(zip(axes, values, strict=True))
        chosen = {**options, **varied, "seed": seed}
        name = chosen.pop("model", next(iter(named)))
        jobs.append(Job(named[name], name, varied, chosen | ({"folds": folds, "fold": fold} if folds else {})))
    return jobs


def with_own_folders(jobs: list[Job], runs: Path) -> list[Job]:
    """Tags each job whose name an earlier job or a stored run has, as with `a/best.bin` and `b/best.bin`."""

    def stored_for_another(job: Job) -> bool:
        if not is_run(runs / job.name):
            return False
        options = Run.open(runs / job.name, finished=False).options
        return any(options.get(name) != value for name, value in job.varied.items() if name != "model")

    named: dict[str, Job] = {}
    for job in jobs:
        tagged = replace(job, tag=f"_{key_of(sorted(job.varied.items()))[:8]}")
        shared = job.name.casefold() in named or stored_for_another(job) or (runs / tagged.name).exists()
        chosen = tagged if shared else job
        named[chosen.name.casefold()] = chosen
    return list(named.values())


def _typed(name: str, values: Sequence[Any], options: Mapping[str, Any]) -> list[Any]:
    flag = name.replace("_", "-")
    if name not in _VARIABLE:
        raise PlantModelsError(f"--vary cannot take {flag!r}. Choose from {', '.join(_VARIABLE).replace('_', '-')}.")
    if name in options:
        raise PlantModelsError(f"{flag} is both given and varied. Leave one out.")
    if not values or "" in values:
        raise PlantModelsError(f"--vary {flag} needs a list of values, as in --vary patch-size=3,5.")
    return list(dict.fromkeys(parse_setting(name, value) for value in values))
