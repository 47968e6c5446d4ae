"""The report's opening: what a scientist asks first, answered in plain sentences from the numbers."""

from dataclasses import dataclass

import pandas as pd

from plant_models import reasons
from plant_models.class_roles import healthy_classes
from plant_models.reporting.results import Results
from plant_models.reporting.terminal import task_sentences
from plant_models.reporting.wording import counted, interval, quoted, quoted_list, share

# With fewer test photos, even a class that is always right has an interval that reaches below 72%.
_FEW_PHOTOS = 10
_WEAK_RECALL = 0.9
_LARGE_GAP = 0.1
_CONFUSIONS = 3
_WHY_UNSURE = {
    reasons.TOO_DARK: "the photo is too dark",
    reasons.TOO_BLURRED: "the photo is too blurred",
    reasons.NOT_THIS_CROP: "the photo seems to show another crop, or no leaf",
    reasons.NEW_CONDITIONS: "the photo is unlike those that it learned from",
    reasons.UNKNOWN_DISEASE: "the signs are new to it",
    reasons.TOO_CLOSE: "two diagnoses are too close to call",
}


@dataclass(frozen=True)
class Opening:
    headline: list[str]
    sections: dict[str, list[str]]  # the sentences that answer each question


def opening(results: Results, warned: bool) -> Opening:
    """`warned` says that warnings stand between the headline and the sections."""
    sections = {
        "How often is it right?": [
            _accuracy(results),
            *task_sentences(results.metrics.loc["test"]),
            *_answers(results.tested),
        ],
        "What does it miss or confuse?": [*_confusions(results), *_called_healthy(results)],
        "Can the score be trusted?": _trust(results, warned),
        "What to do next": _next_steps(results),
    }
    return Opening(_headline(results), sections)


def _headline(results: Results) -> list[str]:
    """Every class counts alike here, so that a common one cannot hide a rare one."""
    test, scored = results.metrics.loc["test"], _scored(results)
    weakest = scored.iloc[0]
    found = (
        f"{weakest['recall'] * weakest['n']:,.0f} of {counted(weakest['n'], 'test photo')}, or "
        f"{share(weakest['recall'])} ({interval(weakest['recall_low'], weakest['recall_high'])})"
    )
    if len(scored) == 1:
        return [f"Only {quoted(weakest['class'])} was tested. The model recognises {found}."]
    mean = (
        f"Averaged over {len(scored)} classes, the model recognises {share(test['recall'])} of the test photos "
        f"({interval(test['recall_low'], test['recall_high'])})."
    )
    name = quoted(weakest["class"])
    if weakest["recall"] == 1:
        return [mean, f"The least certain class is {name}, with {found}."]
    return [mean, f"Its weakest class is {name}, where it recognises {found}."]


def _accuracy(results: Results) -> str:
    test, sizes = results.metrics.loc["test"], results.tested["label"].value_counts()
    return (
        f"Counting photos, not classes, its best guess is right for {results.tested['right'].sum():,} of "
        f"{counted(test['n'], 'test photo')}, or {share(test['accuracy'])} "
        f"({interval(test['accuracy_low'], test['accuracy_high'])}). Always saying {quoted(sizes.index[0])}, the "
        f"commonest class, would score {share(sizes.iloc[0] / test['n'])}."
    )


def _answers(tested: pd.DataFrame) -> list[str]:
    unsure, answered = tested[tested["status"] == "unsure"], tested[tested["status"] != "unsure"]
    sentences = ["In use, it says ‘unsure’ where it would rather not answer."]
    if len(answered):
        sentences.append(
            f"It answered {len(answered):,} of {counted(len(tested), 'test photo')}, and {answered['right'].sum():,} "
            f"of them rightly ({share(answered['right'].mean())})."
        )
    why = [
        f"{'all' if count == len(unsure) > 1 else format(count, ',')} because {_WHY_UNSURE.get(str(reason), reason)}"
        for reason, count in unsure["reason"].value_counts().items()
        if reason
    ]
    if len(unsure):
        sentences.append(f"It was unsure of {counted(len(unsure), 'photo')}{': ' * bool(why)}{'; '.join(why)}.")
    return [" ".join(sentences)]


def _confusions(results: Results) -> list[str]:
    if results.mistakes.empty:
        return ["It made no mistake on the test photos."]
    sizes = results.tested["label"].value_counts()
    pairs = results.mistakes.groupby(["label", "predicted"]).size().reset_index(name="photos")
    return [
        f"It took {quoted(pair['label'])} for {quoted(pair['predicted'])} in {pair['photos']:,} of "
        f"{counted(sizes[pair['label']], 'photo')}."
        for pair in pairs.nlargest(_CONFUSIONS, "photos").to_dict("records")
    ]


def _called_healthy(results: Results) -> list[str]:
    healthy = healthy_classes(results.run.classes, results.run.settings.healthy)
    diseased = results.tested[~results.tested["label"].isin(healthy)]
    if not healthy or diseased.empty:
        return []
    missed, photos = diseased[diseased["predicted"].isin(healthy)], counted(len(diseased), "photo")
    if missed.empty:
        return [f"Of {photos} of diseased leaves, it called none healthy."]
    flagged = (missed["status"] == "unsure").sum() or "none"
    return [f"Of {photos} of diseased leaves, it called {len(missed):,} healthy, and was unsure of {flagged} of those."]


def _trust(results: Results, warned: bool) -> list[str]:
    metrics, classes = results.metrics, results.per_class
    sentences = ["Read the warnings at the top of this page first."] if warned else []
    if _like_guessing(results):
        sentences.append(f"The score is not clearly above blind guessing, which gets {share(1 / len(classes))}.")
    if results.cross_validated:
        sentences.append("Each test photo was scored by a model that had not learned from it (cross-validation).")
    else:
        sentences.append("The test photos were kept aside: the model did not learn from them.")
    if _same_collection(results):
        sentences[-1] += (
            " But they come from the same collection as the training photos. Expect lower scores in another field or "
            "season, or with another camera."
        )
    else:
        own = results.run.metrics["recall"]["test"]
        sentences.append(
            f"These scores hold for photos like those of {results.data_name}. On test photos from the collection that "
            f"it learned from, it recognised {share(own)}, averaged over all its classes."
        )
    if few := list(classes.query(f"0 < n < {_FEW_PHOTOS}")["class"]):
        sentences.append(f"There are under {_FEW_PHOTOS} test photos of {quoted_list(few)}, too few for a firm score.")
    if untested := list(classes.query("n == 0")["class"]):
        sentences.append(f"There is no test photo of {quoted_list(untested)}, so the scores say nothing about that.")
    if (learned := metrics["recall"].get("train", 0)) > metrics["recall"]["test"] + _LARGE_GAP:
        sentences.append(
            f"It recognises {share(learned)} of its training photos, so it has partly learned those by heart."
        )
    sentences.append(
        "A 95% interval shows how far a score could move with other photos of the same kind. Training the model again "
        "can move it further."
    )
    return sentences


def _next_steps(results: Results) -> list[str]:
    scored, steps = _scored(results), []
    if _like_guessing(results):
        steps.append("Do not use this model yet. Check the labels, and train on more photos or for longer.")
    if len(results.mistakes):
        steps.append(
            "Look through the mistakes below. If some have a wrong label, check the other photos' labels too, and "
            "train again: correcting only the mistakes would flatter the score."
        )
    if wanted := list(scored.query(f"recall < {_WEAK_RECALL} or n < {_FEW_PHOTOS}")["class"]):
        steps.append(f"Collect more photos of {quoted_list(wanted)}, from as many plants and places as you can.")
    if _same_collection(results):
        steps.append(
            "Test it on labelled photos from the place where it will be used, with the command plant-models evaluate."
        )
    return [*steps, "Have a diagnosis confirmed before a crop is treated."]


def _scored(results: Results) -> pd.DataFrame:
    return results.per_class.query("n > 0")


def _like_guessing(results: Results) -> bool:
    return results.metrics["recall_low"]["test"] <= 1 / len(results.run.classes)


def _same_collection(results: Results) -> bool:
    own = results.tested["path"].isin(results.run.table("split")["path"])
    return results.data_name == results.run.data["name"] and bool(own.all())
