"""The runs of a sweep: every combination of models, varied settings, seeds and folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, get_type_hints

from plant_models.data.cache import key_of
from plant_models.errors import PlantModelsError
from plant_models.runs import Run, folder_suffix, is_run
from plant_models.settings import DataOptions, TrainOptions
from plant_models.training.recipes import check_options

MAX_RUNS = 10_000
_TYPES = get_type_hints(TrainOptions) | {"model": str}
_VARIABLE = [name for name in _TYPES if name not in (*DataOptions.__optional_keys__, "seed", "split_seed")]


@dataclass(frozen=True)
class Job:
    model: str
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
        return self.model + folder_suffix(parts.items()) + self.tag


def plan_jobs(
    models: Sequence[str], vary: Mapping[str, Sequence[Any]], seeds: int, folds: int, options: Mapping[str, Any]
) -> list[Job]:
    """Seed by seed, so that a sweep stopped early has tried every setting."""
    axes = {name.replace("-", "_"): values for name, values in vary.items()}
    if len(models) > 1 or not axes:
        axes = {"model": models} | axes
    axes = {name: _typed(name, values, options) for name, values in axes.items()}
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
        model = chosen.pop("model", models[0])
        check_options(model, chosen)
        jobs.append(Job(model, varied, chosen | ({"folds": folds, "fold": fold} if folds else {})))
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
        raise PlantModelsError(f"--{flag} is both given and varied. Leave one out.")
    try:
        typed = [_TYPES[name](str(value).strip()) for value in values]
    except ValueError:
        typed = []
    if not typed or "" in typed:
        raise PlantModelsError(f"--vary {flag} needs a list of values, as in --vary patch-size=3,5.")
    return list(dict.fromkeys(typed))
