"""A run's scores as the command line prints them."""

from collections.abc import Iterator

import pandas as pd

from plant_models.reporting.wording import counted, interval, share


def score_lines(metrics: pd.DataFrame) -> Iterator[str]:
    yield f"{'split':6}{'photos':>7}{'accuracy':>10}{'95% interval':>16}{'macro F1':>10}{'AUC':>7}{'kappa':>7}"
    for split, row in metrics.iterrows():
        span = f"{row.accuracy_low:.1%} to {row.accuracy_high:.1%}"
        yield f"{split:6}{row.n:7}{row.accuracy:10.1%} {span:>15}{row.f1:10.1%}{row.auc:7.3f}{row.kappa:7.3f}"
    test = metrics.loc["test"]
    if test.get("out_of_fold"):
        yield f"{test.out_of_fold} of the test photos are out-of-fold: scored by a model that was trained without them."
    yield f"Counting each class alike, it recognises {_mean_recall(test)}."
    yield from task_sentences(test)
    if "answered" in metrics:
        yield (
            f"It answered {test.answered} of the {test.n} test photos, {test.answered_right} of them rightly. "
            f"{test.n - test.answered} are unsure."
        )


def task_sentences(test: pd.Series) -> Iterator[str]:
    """The scores that only multi-label or grade has."""
    if "photo_f1" in test:
        several = "" if pd.isna(test.photo_f1_several) else f", and {test.photo_f1_several:.2f} where there are several"
        yield (
            "A photo counts as right only with all its diseases and no other. With credit for a part, from 0 to 1, "
            f"it scores {test.photo_f1:.2f} (the mean F1 over photos){several}."
        )
    if "quadratic_kappa" in test:
        yield (
            f"{share(test.within_one)} of its grades are right or next to it, and on average they are "
            f"{test.mean_error:.2f} of a grade off. Its agreement with yours, where 1 is perfect and 0 is chance, is "
            f"{test.quadratic_kappa:.2f} (quadratic kappa)."
        )


def weakest_line(per_class: pd.DataFrame) -> str:
    weakest = per_class.query("split == 'test' and n > 0").sort_values(["recall", "n"]).iloc[0]
    found = f"{weakest['recall'] * weakest['n']:.0f} of {counted(weakest['n'], 'test photo')}"
    return f"It is least proven on {weakest['class']!r}, where it recognises {found}."


def source_lines(sources: pd.DataFrame) -> Iterator[str]:
    for _, row in sources.iterrows():
        yield f"On {counted(row.n, 'test photo')} of {row.source}, it recognises {_mean_recall(row)}."


def _mean_recall(row: pd.Series) -> str:
    return f"{share(row.recall)} ({interval(row.recall_low, row.recall_high)})"
