"""`serve`: a web page to try a model on."""

from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from plant_models.console import log
from plant_models.deploy.formats import format_of
from plant_models.deploy.inference import fastest_network
from plant_models.deploy.interface import has_evidence_map
from plant_models.deploy.notebook_frame import in_colab, in_notebook, show_in_cell
from plant_models.deploy.predictor import Predictor
from plant_models.deploy.web_page import Application, WebPage, listen
from plant_models.runs import Run, RunLike, is_run, notes_for_others, open_run, read_record
from plant_models.workflows.uploads import Diagnoser


def serve(model: RunLike, host: str = "127.0.0.1", port: int = 7860, *, wait: bool = True) -> WebPage:
    """Serves the page. In a notebook, it appears below the cell.

    Args:
        model: A run, or an export. An export gives heatmaps only if it has an `evidence` output.
        host: The address to listen on. The page has no login.
        port: The port to listen on.
        wait: Serve until Ctrl-C. Without it, call `close()` on the result.
    """
    # The port comes first, since a model may take a while to load.
    with listen(host, port) as listener:
        if is_run(model):
            run = open_run(model)
            diagnoser, about = _run_diagnoser(run), _about_run(run)
        else:
            diagnoser, about = Diagnoser(Predictor.open(model)), _about_export(Path(str(model)))
        about |= {"classes": diagnoser.predictor.classes, "task": diagnoser.predictor.task.name}
        page = WebPage(listener, Application(about, diagnoser, host, framed=in_notebook(), proxied=in_colab()))
    if in_notebook():
        show_in_cell(page.local_url, page.port)
    if not in_colab():
        stop = "The notebook's stop button" if in_notebook() else "Ctrl-C"
        log.info(f"Open {page.local_url} in a browser. {stop if wait else 'close()'} stops it.")
    if wait:
        page.block_thread()
    return page


def _run_diagnoser(run: Run) -> Diagnoser:
    if has_evidence_map(run.spec, run.preprocessing):
        return Diagnoser(Predictor.open(run))
    # Here, since serving an export needs no TensorFlow.
    from plant_models.explanations.methods import explainers, readable
    from plant_models.workflows.explaining import explained_model

    model, method = explained_model(run), run.spec.default_method
    group = explainers(model, [method])
    return Diagnoser(
        Predictor.of_network(run, fastest_network(run, model.network)),
        lambda batch, target: readable(group(batch, target).maps[method][0], method),
    )


def _about_run(run: Run) -> dict[str, Any]:
    return {
        "name": run.title,
        "data": run.data["name"],
        "test": run.metrics.loc["test"],
        "per_class": run.table("per_class").query("split == 'test' and n > 0").to_dict("records"),
        "notes": notes_for_others(run),
    }


def _about_export(path: Path) -> dict[str, Any]:
    """An export holds its scores only in its model card, and the earliest have none."""
    kind = format_of(path)
    assert kind  # the predictor has opened it
    record = read_record(path, kind.reader.read_record(path))
    # This preset leaves HTML as text.
    card = MarkdownIt("js-default").disable(["link", "image", "autolink"]).render(record.get("model_card", ""))
    return {"name": path.name, "data": record["data"], "notes": [], "card": Markup(card)}
