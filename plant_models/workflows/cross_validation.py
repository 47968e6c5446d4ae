"""Testing on every photo of a small set: each fold is scored by a model that was trained without it."""

from dataclasses import replace

import numpy as np

from plant_models.console import log
from plant_models.data.cached_views import Views
from plant_models.data.seen import seen_by
from plant_models.errors import PlantModelsError
from plant_models.evaluation.limits import Scored, measures_of
from plant_models.files import read_arrays, remove, write_arrays
from plant_models.workflows.calibrating import known_rows, scored_rows, scorer
from plant_models.workflows.learning import Learner, Watching


def out_of_fold(learner: Learner, finish: bool) -> Scored | None:
    """The photos that are in folds, in the table's order, and then views of them. None if there are no folds."""
    dataset, start = learner.dataset, learner.origins.start
    table, folded = dataset.table, dataset.table[dataset.table["fold"] > 0]
    if folded.empty:
        return None
    afresh = bool(start and seen_by(start, dataset)[folded.index].any())
    views = Views.for_run(dataset, learner.run).one_each(folded)
    folds, results = sorted(set(folded["fold"])), []
    for number, fold in enumerate(folds, 1):
        # Kept as each is finished, so that a stopped run goes on where it was.
        file, checkpoint = learner.work / f"fold-{fold}.npz", learner.work / f"fold-{fold}.safetensors"
        if not file.exists():
            if finish:
                raise PlantModelsError("The run stopped before its final model was begun. Leave --finish out.")
            log.info(f"Testing on fold {number} of {len(folds)}, with a model that is trained on the other photos.")
            train = table[(table["split"] == "train") & (table["fold"] != fold)]
            learner.fit(train, checkpoint, Watching(), afresh)
            run, model = learner.as_it_stands()
            score = scorer(run, model)
            known = scored_rows(score, run, dataset, *known_rows(run, dataset, train, learner.unlabelled))
            held_out = scored_rows(score, run, dataset, folded[folded["fold"] == fold], views[views["fold"] == fold])
            write_arrays(file, held_out.measured(measures_of(run.task, known, run.spec.ood_metric)).outputs)
            remove(checkpoint)
        results.append(read_arrays(file))
    whole = Scored.of_rows({}, folded, views)
    in_fold_order = np.argsort([*folded["fold"], *views["fold"]], kind="stable")
    order = np.argsort(in_fold_order)
    return replace(
        whole, outputs={name: np.concatenate([each[name] for each in results])[order] for name in results[0]}
    )
