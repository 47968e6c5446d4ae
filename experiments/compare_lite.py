"""PlantXViT-Lite beside a timm MobileNetV3-Large fine-tune that gets the same split and the same training time.

    make compare-lite [DATASET=apple2021] ARGS="--rivals rivals/bin/python"

Two runs a seed, each about three minutes on 2 cores. Without --rivals it trains only ours.
"""

import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from experiments.study import Study, run_study
from plant_models import Run
from plant_models.data.batches import gather
from plant_models.data.dataset import Dataset, prepare_dataset
from plant_models.data.sources import Source
from plant_models.evaluation.comparison import mean_interval, verdict
from plant_models.files import atomic, read_arrays
from plant_models.workflows.contenders import tested_photos
from plant_models.workflows.stored_split import on_split_of

OURS, RIVAL = "plantxvit-lite", "timm MobileNetV3-Large"


def finetune_timm(
    python: Path, source: Source, run: Run, seconds: float, file: Path, tested: Dataset | None = None
) -> dict[str, Any]:
    """The rival's results on `run`'s split, or with `tested` in place of its test part. They are kept in `file`."""
    if not file.exists():
        dataset = on_split_of(run, prepare_dataset(source, run.preprocessing))
        table = dataset.table
        if tested:
            table = pd.concat([table.query("split != 'test'"), tested.table.assign(split="test")])
        if table["fold"].any():  # it too trains on every photo, and keeps the epoch that fits them best
            table = pd.concat([table, table.query("split == 'train'").assign(split="val")])
        with TemporaryDirectory() as scratch, atomic(file) as partial:
            np.savez(
                photos := Path(scratch) / "photos.npz",
                images=gather(dataset.store, table["digest"])["image"],
                labels=run.task.encode(table["label"]),
                splits=table["split"].to_numpy(str),
            )
            arguments = photos, seconds, run.settings.seed, partial
            subprocess.run([python, "-m", "experiments.rivals.timm_finetune", *map(str, arguments)], check=True)
    return read_arrays(file)


def rival_of(study: Study, run: Run, python: Path) -> dict[str, Any]:
    file = study.folder / f"timm_seed-{run.settings.seed}.npz"
    return finetune_timm(python, study.source, run, run.table("history")["seconds"].sum(), file)


def compare(study: Study) -> None:
    done = study.sweep([OURS])
    if study.rivals and not study.folds:
        runs = [done.run(name) for name in done.results.query("status == 'ok'")["run"]]
        rivals = [rival_of(study, run, study.rivals) for run in runs]
        ours = np.stack([tested_photos(run)["correct"] for run in runs])
        theirs, groups = np.stack([each["correct"] for each in rivals]), tested_photos(runs[0])["group"].to_numpy()
        row = {name: np.mean([each[name] for each in rivals]) for name in ("val_accuracy", "seconds", "epochs")}
        row |= dict(zip(("accuracy_low", "accuracy_high"), mean_interval(theirs, groups), strict=True))
        row |= {"runs": len(runs), "accuracy": theirs.mean(), "accuracy_std": pd.Series(theirs.mean(axis=1)).std()}
        summary = pd.concat([done.summary, pd.DataFrame([{"model": RIVAL} | row])], ignore_index=True)
        summary["winner"] = (summary.index == summary["val_accuracy"].idxmax()).astype(int)
        said = (
            verdict(OURS, RIVAL, ours, theirs, groups)
            if summary["winner"][0]
            else verdict(RIVAL, OURS, theirs, ours, groups)
        )
        done = replace(done, summary=summary, verdict=said)
    study.report(done)


if __name__ == "__main__":
    run_study("compare-lite", "apple2021", compare)
