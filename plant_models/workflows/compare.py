"""`compare`: the sweep's table and paired test for any finished runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from plant_models.data.cache import key_of
from plant_models.data.class_names import class_key
from plant_models.errors import PlantModelsError, some
from plant_models.output_kinds import SUMMARY
from plant_models.outputs import Outputs, refuse_occupied
from plant_models.reporting.tables import title_of, write_summary
from plant_models.runs import Run, RunLike, open_run
from plant_models.settings import SETTINGS
from plant_models.workflows.contenders import Contender, shared_photos, summarise_contenders


@dataclass(frozen=True)
class Comparison:
    folder: Path | None
    title: str
    varied: list[str]  # the columns of `summary` that tell its rows apart
    summary: pd.DataFrame  # a row for each setting
    verdict: str
    photos: int  # the test photos that all the runs share


def compare(runs: Sequence[RunLike], out: str | Path | None = None) -> Comparison:
    """Scores finished runs on the test photos that they share, and tests the two settings that lead on validation.

    Args:
        runs: Runs, or their folders. Those that differ only in seed or fold are one row.
        out: A folder for the tables and the plot. Without it nothing is written.
    """
    named = map(open_run, [runs] if isinstance(runs, RunLike) else runs)
    distinct = list({run.folder.resolve(): run for run in named}.values())
    if len(distinct) < 2:
        raise PlantModelsError("Name at least two different runs to compare.")
    outputs = Outputs(Path(out), "comparison") if out else None
    if outputs and not outputs.files:
        refuse_occupied(outputs.folder, "a comparison")

    contenders = _contenders(distinct)
    shared = shared_photos(contenders)
    if shared.empty:
        raise PlantModelsError(
            f"No test photo is common to all of {some(run.folder for run in distinct)}. Train them on the same photos "
            "with the same --split-seed, which picks the test photos, or score each on other photos with evaluate."
        )
    summary, verdict = summarise_contenders(contenders)
    verdict = " ".join([verdict, *_cautions(contenders, shared)])
    varied, title = list(contenders[0].varied), title_of(summary)
    if outputs:
        with outputs.writing(outdated=SUMMARY) as stage:
            write_summary(summary, varied, title, verdict, stage)
    return Comparison(outputs.folder if outputs else None, title, varied, summary, verdict, len(shared))


def _contenders(runs: list[Run]) -> list[Contender]:
    rows: dict[tuple[str, int], list[Run]] = defaultdict(list)
    seen: Counter[tuple[str, int, int]] = Counter()
    for run in runs:
        kind = key_of(asdict(run.settings) | {"seed": 0, "fold": 0}, _data_key(run))
        # The same seed twice is no second sample, so it starts another row.
        seen[repeat := (kind, run.settings.seed, run.settings.fold)] += 1
        rows[kind, seen[repeat]].append(run)
    return [Contender(*row) for row in zip(_differences(list(rows.values())), rows.values(), strict=True)]


def _data_key(run: Run) -> object:
    """Equal for runs on the same photos, labels and split, whatever the files are called."""
    if run.settings.folds:  # each fold has a split of its own
        return run.data.get("given", run.data["location"])
    return sorted(run.photos[["digest", "label", "split"]].to_numpy().tolist())


def _differences(rows: list[list[Run]]) -> list[dict[str, Any]]:
    """What names each row: its model and data, what the user varied for one model, and what else it takes."""
    firsts = [runs[0] for runs in rows]
    facts = pd.DataFrame(
        [asdict(run.settings) | {"data": run.data["name"], "run": str(run.folder)} for run in firsts], dtype=object
    ).drop(columns=["seed", "fold", "builder_digest"])
    text = facts.map(str)
    shown = [name for name in ("model", "data") if text[name].nunique() > 1]
    shown += [name for name in _asked(firsts) if text[name].groupby(text["model"]).nunique().max() > 1]

    def told_apart(names: list[str]) -> int:
        return len(text[["model", *names]].drop_duplicates())

    for name in ("recipe", *facts):
        if told_apart([*shown, name]) > told_apart(shown):
            shown.append(name)
    return facts[shown or ["model"]].to_dict("records")


def _asked(runs: list[Run]) -> list[str]:
    """The settings that the user gave for any of the runs."""
    names = dict.fromkeys(name for run in runs for name in run.options)
    return [name for name in names if name in SETTINGS and name not in ("seed", "fold")]


def _cautions(contenders: list[Contender], shared: pd.Index) -> list[str]:
    tested = [photos for contender in contenders for photos in contender.by_seed]
    cautions, firsts = [], [contender.runs[0] for contender in contenders]
    unshown = [name for name in _asked(firsts) if name not in contenders[0].varied]
    if also := [name for name in unshown if len({getattr(run.settings, name) for run in firsts}) > 1]:
        cautions.append(f"The runs also differ in {', '.join(also).replace('_', ' ')}.")
    if (most := max(map(len, tested))) > len(shared):
        cautions.append(f"Only the {len(shared)} test photos that all the runs share are scored, of up to {most}.")
    labels = pd.concat([photos["label"][shared].map(class_key) for photos in tested], axis=1)
    if differing := (labels.nunique(axis=1) > 1).sum():
        cautions.append(f"The runs give {differing} of the photos different labels, and each is scored by its own.")
    return cautions
