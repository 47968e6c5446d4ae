"""What the studies share: their options, where they run, and how a result is kept."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import gettempdir
from typing import Annotated, Any

import pandas as pd
import typer
from filelock import FileLock

import plant_models
from data_prep.catalogue import DATA_SETS, source_named
from plant_models import Sweep, cli
from plant_models.cli_options import given, with_settings
from plant_models.data.sources import Source
from plant_models.files import read_table, write_table, write_text
from plant_models.outputs import Outputs
from plant_models.runs import folder_suffix
from plant_models.settings import SAMPLE, data_options

RESULTS = Path(__file__).parent / "results"
# Enough to see a study work on the sample in minutes.
TRIAL: dict[str, Any] = {"epochs": 4, "image_size": 72}

Rivals = Annotated[Path | None, typer.Option(help="The Python of the rivals' environment: see docs/benchmarks.md.")]
Published = Callable[[pd.Series], float | None]


@dataclass(frozen=True)
class Study:
    name: str
    source: Source
    data: Path | None
    seeds: int
    folds: int
    ray: str | None
    rivals: Path | None
    options: dict[str, Any]

    @property
    def folder(self) -> Path:
        changed = self.options | ({"folds": self.folds} if self.folds else {})
        suffix = folder_suffix(sorted(changed.items()))
        return Path("runs") / f"{self.name}-{self.source.name}{suffix}"

    @property
    def settings(self) -> dict[str, Any]:
        return (TRIAL if self.source.location == SAMPLE and "config" not in self.options else {}) | self.options

    def sweep(
        self, models: Sequence[str], vary: Mapping[str, Sequence[Any]] | None = None, seeds: int | None = None
    ) -> Sweep:
        """A study's sweeps share its folder, and so their split and any run that they have in common."""
        options: dict[str, Any] = {"seeds": seeds or self.seeds, "folds": self.folds, "ray": self.ray} | self.settings
        return plant_models.sweep(self.source, self.folder, models, vary, **options)

    def together(self, sweeps: Sequence[Sweep]) -> Sweep:
        """As one, for a study that is not every combination of its settings."""
        results = pd.concat(each.results for each in sweeps)
        joined = plant_models.compare([sweeps[0].run(name) for name in results.query("status == 'ok'")["run"]])
        with Outputs(self.folder, "sweep").writing() as stage:
            write_table(stage / "results.csv", results)
        return Sweep(self.folder, joined.title, joined.varied, results, joined.summary, joined.verdict)

    def report(self, done: Sweep, published: Published | None = None) -> None:
        """Keeps and prints a sweep. `published` gives a row's accuracy % in its paper; the default is the model's."""
        known = DATA_SETS.get(self.source.name)
        # A part of a set is not the paper's data.
        if known and known.photos == len(self.source.table):
            figures = done.summary.apply(published or (lambda row: known.published.get(row["model"])), axis=1)
            done = replace(done, summary=done.summary.assign(published_accuracy=figures.astype(float) / 100))
        done.save_summary()
        self.keep(done.summary)
        if self.source.location != SAMPLE:
            write_text(RESULTS / f"{self.folder.name}.md", (done.folder / "summary.md").read_text(encoding="utf-8"))
        cli.print_sweep(done)

    def keep(self, table: pd.DataFrame, suffix: str = "") -> None:
        """Scores on the sample are never results."""
        if self.source.location != SAMPLE:
            write_table(RESULTS / f"{self.folder.name}{suffix}.csv", table)


def keep_rows(file: Path, rows: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """Adds results to a table as they come, in place of those with the same `key`, and returns the whole table."""
    with FileLock(Path(gettempdir(), f"plant-models-{file.name}.lock")):
        table = pd.concat([read_table(file), rows]) if file.exists() else rows
        write_table(file, table := table.drop_duplicates(key, keep="last").set_index(key).reset_index())
    return table


def run_study(name: str, default_dataset: str, body: Callable[[Study], None]) -> None:
    @with_settings
    def command(
        dataset: str = default_dataset,
        data: Annotated[Path | None, typer.Option(help="The folder that holds the data sets.")] = None,
        seeds: cli.Seeds = 3,
        folds: cli.Folds = 0,
        ray: cli.Ray = None,
        rivals: Rivals = None,
        **options: Any,
    ) -> None:
        options = given(options | {"folds": folds or None})
        body(
            Study(
                name,
                source_named(dataset, data, **data_options(options)),
                data,
                seeds,
                options.pop("folds", 0),
                ray,
                rivals,
                options,
            )
        )

    cli.run_command(lambda: typer.run(command))
