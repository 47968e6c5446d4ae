"""The `plant-models` command: it parses, calls the Python API, and prints."""

import atexit
import errno
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import plant_models as api
from plant_models.cli_options import DeviceName, given, key_values, with_data_options, with_settings
from plant_models.deploy.formats import FORMATS
from plant_models.errors import PlantModelsError, missing_package
from plant_models.reasons import EXPLANATIONS, guesses
from plant_models.registry import MODELS

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    help="Diagnose leaf disease from photos. To try it: plant-models train sample",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[str, Argument(help="A folder, a label file, a zip, or 'sample'.")]
RunFolder = Annotated[Path, Argument(help="A folder that train wrote.")]
RunOrExport = Annotated[Path, Argument(help="A run or an export.")]
PhotoPaths = Annotated[list[str], Argument(help="Photos, or folders of photos.")]
_MODELS = f"{', '.join(MODELS)}, or your own as FILE.py:FUNCTION. Default: plantxvit."
Model = Annotated[str | None, Option(help=_MODELS)]
OwnLayers = Annotated[
    str | None,
    Option(
        "--model",
        callback=lambda model: _register_layers(model),
        help="FILE.py:FUNCTION, for a run with layers of your own.",
    ),
]
Tensorboard = Annotated[bool, Option("--tensorboard", help="Write TensorBoard's logs into the run's folder.")]
Finish = Annotated[bool, Option("--finish", help="Train a stopped run no further, and keep its best epoch so far.")]
RunOut = Annotated[Path | None, Option(help="The run folder. Default: runs/MODEL-DATA.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run that the folder holds.")]
Figures = Annotated[bool, Option(help="Draw the figures, the heatmaps and the report.")]
Seeds = Annotated[int, Option(help="Runs for each setting, on one split.")]
Folds = Annotated[int, Option(help="Cross-validate with this many folds.")]
Ray = Annotated[str | None, Option(help="The address of a Ray cluster to run on.")]
Quantise = Annotated[
    bool, Option("--quantise", "--quantize", help="8-bit arithmetic, or else 8-bit weights, for LiteRT.")
]
PhotosOrTable = Annotated[list[str], Argument(help="Photos, folders of photos, or a table of photo names.")]
PhotoColumn = Annotated[str | None, Option(help="The table's column that names the photo.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook that holds the table.")]
By = Annotated[
    str | None,
    Option(metavar="COLUMNS", help="Give incidence and severity by these columns, as in plot,date, or by folder."),
]
Seed = Annotated[int, Option(min=0, help="For the methods that sample.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"plant-models {api.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _register_layers(model: str | None) -> None:
    if model:
        api.register_layers(model)


@app.command()
@with_settings
def train(
    data: Annotated[list[str], Argument(help="A folder, a label file, a zip, or 'sample'. Or several of those.")],
    model: Model = None,
    out: RunOut = None,
    overwrite: Overwrite = False,
    figures: Figures = True,
    tensorboard: Tensorboard = False,
    finish: Finish = False,
    start_from: Annotated[
        Path | None, Option("--from", metavar="RUN", help="Go on training this run's model, and keep its split.")
    ] = None,
    teacher: Annotated[Path | None, Option(metavar="RUN", help="Learn from this run's judgement too.")] = None,
    unlabelled: Annotated[
        list[str] | None,
        Option("--unlabelled", "--unlabeled", metavar="PHOTOS", help="Adapt to this folder of photos without labels."),
    ] = None,
    device: DeviceName = None,
    **options: Any,
) -> None:
    """Train a model. The same command again resumes it."""
    from plant_models.workflows.cpu_kernels import choose_for_training  # loads pandas, which --help does without

    choose_for_training(model, options.get("config"), start_from, teacher)
    run = api.train(
        data, model, out, overwrite=overwrite, figures=figures, tensorboard=tensorboard, finish=finish,
        start_from=start_from, teacher=teacher, unlabelled=unlabelled, **given(options),
    )  # fmt: skip
    print_run(run)


@app.command()
@with_data_options
def evaluate(
    run: RunFolder,
    data: Annotated[str | None, Argument(help="Other labelled photos. Default: the run's test split.")] = None,
    out: Annotated[Path | None, Option(help="Default: RUN/evaluations/NAME.")] = None,
    renamed: Annotated[
        list[str] | None, Option("--map", metavar="THEIRS=OURS", help="Score a class of DATA as one of the model's.")
    ] = None,
    figures: Figures = True,
    robustness: Annotated[bool, Option(help="Also test under blur, dim light, a colour cast and JPEG.")] = True,
    own_layers: OwnLayers = None,
    device: DeviceName = None,
    **options: Any,
) -> None:
    """Score a run on its test split or on other photos."""
    classes: dict[str, str] = {}
    for theirs, ours in key_values(renamed, "--map THEIRS=OURS, as in --map 'Apple scab=scab'"):
        if classes.setdefault(theirs, ours) != ours:
            raise PlantModelsError(f"--map gives {theirs!r} two classes. Leave one out.")
    _print_metrics(api.evaluate(run, data, out, map=classes, figures=figures, robustness=robustness, **given(options)))


@app.command()
def predict(
    model: RunOrExport,
    photos: PhotosOrTable,
    csv: Annotated[Path | None, Option(help="Write every class's probability to this file.")] = None,
    by: By = None,
    review: Annotated[
        Path | None, Option(metavar="DIR", help="Sort copies of the photos by guess, for you to check and train on.")
    ] = None,
    photo_column: PhotoColumn = None,
    sheet: Sheet = None,
    own_layers: OwnLayers = None,
    device: DeviceName = None,
) -> None:
    """Name the disease in each photo."""
    from plant_models.workflows.survey import own_columns

    table = api.predict(model, photos, csv, by=by, review=review, photo_column=photo_column, sheet=sheet)
    if by:
        _print_survey(table, csv)
        return
    table = own_columns(table)
    answered = table[table["status"] != "error"]
    if csv:
        print(f"Wrote {len(table)} rows to {csv}; {(table['status'] == 'unsure').sum()} are unsure.")
    elif not review:
        for row in answered.to_dict("records"):
            classes = {name.removeprefix("p_"): p for name, p in row.items() if name.startswith("p_")}
            if row["status"] == "ok":
                print(f"{row['path']}\t{row['label']}\t{row['confidence']:.1%}")
            else:
                print(f"{row['path']}\tunsure\t{EXPLANATIONS[row['reason']]} {guesses(classes)}")
    _fail_on_bad_photos(table)


@app.command()
def measure(
    photos: PhotosOrTable,
    csv: Annotated[Path | None, Option(help="Write the measurements to this file.")] = None,
    masks: Annotated[
        Path | None, Option(help="Learn from this folder: copies of some of the photos, with the lesions painted red.")
    ] = None,
    overlays: Annotated[
        Path | None, Option(help="A folder for pictures of what was measured, to check by eye.")
    ] = None,
    by: By = None,
    photo_column: PhotoColumn = None,
    sheet: Sheet = None,
) -> None:
    """Measure the diseased share of each leaf, on a plain ground, and count its lesions."""
    from plant_models.workflows.survey import own_columns

    table = api.measure(photos, csv, masks=masks, overlays=overlays, by=by, photo_column=photo_column, sheet=sheet)
    if by:
        _print_survey(table, csv)
        return
    table = own_columns(table)
    if csv:
        print(f"Wrote {len(table)} rows to {csv}; {(table['status'] == 'ok').sum()} have a measurement.")
    else:
        for row in table[table["status"] != "error"].itertuples():
            found = f"{row.percent_diseased:.1f}% diseased\tlesions: {row.lesions}"
            print(row.path, found if row.status == "ok" else f"{row.status}\t{row.reason}", sep="\t")
    _fail_on_bad_photos(table)


@app.command()
def explain(
    run: RunFolder,
    photos: PhotoPaths,
    out: Annotated[Path, Option(help="The folder for the heatmaps.")],
    method: Annotated[
        str | None, Option(help="Methods between commas, lrp, or all. Default: the model's best.")
    ] = None,
    target: Annotated[str | None, Option("--class", help="The class to explain. Default: the predicted one.")] = None,
    layer: Annotated[str | None, Option(help="The layer for gradcam and gradcam++.")] = None,
    raw: Annotated[bool, Option("--raw", help="Write each map as a .npy too.")] = False,
    seed: Seed = 0,
    own_layers: OwnLayers = None,
    device: DeviceName = None,
) -> None:
    """Draw heatmaps of what decided each prediction."""
    table = api.explain(run, photos, out, method, target=target, layer=layer, raw=raw, seed=seed)
    print(f"Wrote {(table['status'] == 'ok').sum()} heatmaps to {out}")
    _fail_on_bad_photos(table)


@app.command()
def score_heatmaps(
    run: RunFolder,
    out: Annotated[Path, Option(help="The folder for the tables and plots.")],
    method: Annotated[str, Option(help="Methods between commas, lrp, or all.")] = "all",
    data: Annotated[Path | None, Option(help="Other labelled photos, in place of the run's test photos.")] = None,
    masks: Annotated[Path | None, Option(help="A folder of lesion masks, each named as its photo.")] = None,
    limit: Annotated[int, Option(help="The test photos to score.")] = 100,
    skip: Annotated[int, Option(help="Test photos to pass over first.")] = 0,
    slow_limit: Annotated[int, Option(help="The photos that get lime, occlusion and the curves.")] = 20,
    seed: Seed = 0,
    own_layers: OwnLayers = None,
    device: DeviceName = None,
) -> None:
    """Measure the explanation methods against each other and against controls."""
    table = api.score_heatmaps(
        run, out, method, data=data, masks=masks, limit=limit, skip=skip, slow_limit=slow_limit, seed=seed
    )
    print(table.select_dtypes("number").to_string(float_format="{:.2f}".format, index_names=False))


@app.command()
@with_settings
def sweep(
    data: Data,
    out: Annotated[Path, Option(help="The sweep's folder.")],
    model: Annotated[str | None, Option(help=f"One or more, between commas, of {_MODELS}")] = None,
    vary: Annotated[list[str] | None, Option(help="A setting and its values, as in optimizer=sgd,adam.")] = None,
    seeds: Seeds = 3,
    folds: Folds = 0,
    hold_out: Annotated[
        str | None, Option(metavar="COLUMN", help="Test on each value of this column, such as site or season, in turn.")
    ] = None,
    ray: Ray = None,
    device: DeviceName = None,
    **options: Any,
) -> None:
    """Compare settings or models. The same command again goes on where it stopped."""
    values: dict[str, list[str]] = {}
    for name, listed in key_values(vary, "--vary KEY=VALUES, as in --vary patch-size=3,5"):
        values.setdefault(name.replace("-", "_"), []).extend(listed.split(","))
    options |= {"hold_out": hold_out, "folds": folds or None}
    print_sweep(api.sweep(data, out, model, values, seeds=seeds, ray=ray, **given(options)))


@app.command()
def compare(
    runs: Annotated[list[Path], Argument(help="Two or more folders that train or sweep wrote.")],
    out: Annotated[Path | None, Option(help="A folder for the tables and the plot.")] = None,
) -> None:
    """Compare finished runs on the test photos that they share."""
    _print_summary(api.compare(runs, out))


@app.command()
def export(
    run: RunFolder,
    format: Annotated[str, Option(help=f"{', '.join(FORMATS)}.")] = "savedmodel",
    out: Annotated[Path | None, Option(help="Default: in the run's folder.")] = None,
    quantise: Quantise = False,
    own_layers: OwnLayers = None,
    device: DeviceName = None,
) -> None:
    """Write a model for use elsewhere, and check it against the trained one."""
    made = api.export(run, format, out, quantise=quantise)
    print(
        f"Exported {made.path}: {made.megabytes:.2f} MB, {made.milliseconds:.1f} ms a photo. On {made.photos} photos, "
        f"{made.agreement:.1%} of its labels and {made.status_agreement:.1%} of its statuses agree with the trained "
        f"model's, and probabilities within {made.largest_difference:.0e}."
    )


@app.command()
def serve(
    model: RunOrExport,
    host: Annotated[str, Option(help="0.0.0.0 opens the page, with no login, to your network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 7860,
    own_layers: OwnLayers = None,
    device: DeviceName = None,
) -> None:
    """Try a model on photos in a web page."""
    api.serve(model, host, port)


@app.command()
@with_data_options
def audit(
    data: Data,
    out: Annotated[Path | None, Option(help="Default: runs/audit-DATA.")] = None,
    labels: Annotated[bool, Option("--labels", help="Also list the photos whose label is probably wrong.")] = False,
    device: DeviceName = None,
    **options: Any,
) -> None:
    """Check labelled photos for unreadable files, copies, clashing labels and shortcuts."""
    done = api.audit(data, out, labels=labels, **given(options))
    print(*filter(None, [*done.summary, done.shortcut]), f"Report: {done.folder / 'report.html'}", sep="\n")


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete it. Runs are not touched.")] = False) -> None:
    """Show where the cache is and how large, or clear it."""
    if clear:
        api.clear_cache()
    print(api.cache_folder())
    for section, size in api.cache_sizes().items():
        print(f"  {section:10}{size / 1e6:10,.1f} MB")


def print_run(run: api.Run) -> None:
    from plant_models.reporting.terminal import source_lines, weakest_line

    print(run.title)
    _print_metrics(run.metrics)
    print(weakest_line(run.table("per_class")))
    if (run.folder / "sources.csv").exists():
        print(*source_lines(run.table("sources")), sep="\n")
    report = run.folder / "report.html"
    print(f"Report: {report}" if report.exists() else f"Run: {run.folder}")


def _print_summary(done: api.Sweep | api.Comparison, held_out: pd.DataFrame | None = None) -> None:
    from plant_models.reporting.tables import readable

    print(done.title, readable(done.summary, done.varied).to_string(index=False), done.verdict, sep="\n")
    if held_out is not None:
        print(readable(held_out, [*done.varied, "held_out"]).to_string(index=False))
    if done.folder:
        print(f"Tables and plot: {done.folder}")


def print_sweep(done: api.Sweep) -> None:
    _print_summary(done, done.held_out)
    if len(failed := done.results[done.results["status"] == "failed"]):
        listing = "".join(f"\n  {run}: {error}" for run, error in zip(failed["run"], failed["error"], strict=True))
        raise PlantModelsError(f"{len(failed)} runs failed; the same command tries them again:{listing}")


def _print_metrics(metrics: pd.DataFrame) -> None:
    from plant_models.reporting.terminal import score_lines

    print(*score_lines(metrics), sep="\n")


def _print_survey(table: pd.DataFrame, csv: Path | None) -> None:
    from plant_models.reporting.survey import readable_survey
    from plant_models.workflows.survey import own_columns

    summary = own_columns(table)
    print(readable_survey(table.iloc[:, : -summary.shape[1]], summary).to_string(index=False))
    if not csv:
        print("Add --csv FILE to keep each photo's answer, this table and a plot of it.")
    _fail_on_bad_photos(table)


def _fail_on_bad_photos(table: pd.DataFrame) -> None:
    from plant_models.workflows.survey import errors_of

    if errors := errors_of(table):
        raise PlantModelsError(f"{len(errors)} photos could not be read:" + "".join(f"\n  {error}" for error in errors))


def run_command(command: Callable[[], object]) -> None:
    """Runs `command`, and ends with a message in place of a traceback for what a user can mend."""
    # Importing TensorFlow and tracing make millions of objects that live on. Python would search them for garbage
    # again and again, and once more at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A name that the terminal's encoding lacks must not end the command.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        command()
    except PlantModelsError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {missing_package(str(error.name))}")
    except OSError as error:
        remedy = "Free some space (see plant-models cache)" if error.errno == errno.ENOSPC else "Check that path"
        sys.exit(f"Error: {error}. {remedy}, then run the same command again.")
    except Exception as error:
        # Each back end has its own class for this, and importing them here would slow every start.
        if not isinstance(error, MemoryError) and "RESOURCEEXHAUSTED" not in repr(error).upper().replace("_", ""):
            raise
        sys.exit("Error: out of memory. Try a smaller --batch-size or --image-size.")


def main() -> None:
    run_command(lambda: app(prog_name="plant-models"))
