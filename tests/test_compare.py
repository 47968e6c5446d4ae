"""`compare` and its tables, on copies of a stored run whose answers are made up."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import REPOSITORY, command
from scipy import stats
from sklearn import metrics

import plant_models
from plant_models import PlantModelsError
from plant_models.evaluation.comparison import paired_test
from plant_models.reporting.tables import as_latex, as_markdown, write_summary

STORED = REPOSITORY / "tests/reference/run-format-1"


def made_up(folder, skill, seed=0, untested=0, rename=False, **settings):
    """Returns its test predictions. Its first `untested` test photos become training photos."""
    shutil.copytree(STORED, folder)
    config = json.loads((folder / "config.json").read_text())
    config["settings"] |= settings | {"seed": seed}
    (folder / "config.json").write_text(json.dumps(config))
    split, table = pd.read_csv(folder / "split.csv", dtype=str), pd.read_csv(folder / "predictions.csv")
    classes, rng = np.array(config["classes"]), np.random.default_rng([seed, int(skill * 10)])
    logits = rng.normal(size=(len(table), 4)) + skill * (table["label"].to_numpy(str)[:, None] == classes)
    table[[f"p_{name}" for name in classes]] = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    table["predicted"] = classes[logits.argmax(axis=1)]
    table.loc[table.index[table["split"] == "test"][:untested], "split"] = "train"
    if rename:  # each photo takes another's name
        table["path"] = table["path"].to_numpy()[::-1]
    split.assign(path=table["path"], split=table["split"], group=split.index).to_csv(folder / "split.csv", index=False)
    table.to_csv(folder / "predictions.csv", index=False)
    tested, scores = table[table["split"] == "test"], pd.read_csv(folder / "metrics.csv", index_col="split")
    scores.loc["val", "accuracy"] = skill / 10
    scores.loc["test", "accuracy"] = (tested["label"] == tested["predicted"]).mean()
    scores.to_csv(folder / "metrics.csv")
    return tested.assign(correct=(tested["label"] == tested["predicted"]).astype(float))


def test_two_runs_are_scored_and_tested_on_the_photos_that_they_share(tmp_path):
    one = made_up(tmp_path / "a", 1.0, optimizer="sgd")
    other = made_up(tmp_path / "b", 3.0, untested=7, rename=True, optimizer="rmsprop")
    one = one.loc[other.index]
    done = plant_models.compare([tmp_path / "a", tmp_path / "b"])
    assert done.photos == len(one) == 33 and done.varied == ["optimizer"] and list(done.summary["winner"]) == [0, 1]
    answers, probabilities = (one["label"], one["predicted"]), one.filter(regex="^p_")
    expected = {
        "loss": metrics.log_loss(one["label"], probabilities),
        "accuracy": metrics.accuracy_score(*answers),
        "macro_precision": metrics.precision_score(*answers, average="macro"),
        "recall": metrics.recall_score(*answers, average="macro"),
        "f1": metrics.f1_score(*answers, average="macro"),
        "auc": metrics.roc_auc_score(one["label"], probabilities, multi_class="ovr"),
        "kappa": metrics.cohen_kappa_score(*answers),
    }
    assert done.summary.loc[0, list(expected)].to_dict() == pytest.approx(expected)
    assert f"p = {stats.ttest_rel(one['correct'], other['correct']).pvalue:.2g})" in done.verdict
    assert re.match("RMSProp did best on validation, then SGD.*trained only once.*Only the 33", done.verdict)


def test_seeds_are_one_row_and_the_command_needs_no_tensorflow(tmp_path):
    scores = [made_up(tmp_path / f"a{seed}", 1.0, seed, rename=seed == 1)["correct"].mean() for seed in range(3)]
    for seed in (5, 6):
        made_up(tmp_path / f"b{seed}", 4.0, seed, model="gcn")
    done = command("compare", *sorted(tmp_path.iterdir()), "--out", tmp_path / "out", without=("tensorflow", "keras"))
    assert done.returncode == 0, done.stderr
    assert "over 2 and 3 seeds" in done.stdout
    cell = f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores, ddof=1):.1f}"
    assert re.search(rf"\| GCN-GAT \| 3 \|.*\| {cell} \|", (tmp_path / "out/summary.md").read_text())
    assert (tmp_path / "out/summary.pdf").read_bytes().startswith(b"%PDF")


def test_what_cannot_be_compared_is_refused(tmp_path):
    runs = [tmp_path / name for name in "abc"]
    for run, untested in zip(runs, (0, 0, 40), strict=True):
        made_up(run, 1.0, untested=untested)
    assert list(plant_models.compare(runs[:2]).summary["run"]) == list(map(str, runs[:2]))
    with pytest.raises(PlantModelsError, match="two different runs"):
        plant_models.compare([runs[0], runs[1] / "../a"])
    with pytest.raises(PlantModelsError, match="No test photo is common"):
        plant_models.compare(runs)
    with pytest.raises(PlantModelsError, match="not a comparison"):
        plant_models.compare(runs[:2], runs[2])
    pd.read_csv(runs[1] / "predictions.csv").head(5).to_csv(runs[1] / "predictions.csv")
    with pytest.raises(PlantModelsError, match="predictions.csv is damaged"):
        plant_models.compare(runs[:2])


def test_unequal_numbers_of_seeds_give_welchs_test_where_photos_do_not_differ():
    one, other = [0.9, 0.8, 0.85], [0.7, 0.6]
    expected = stats.ttest_ind(one, other, equal_var=False).pvalue
    assert paired_test(np.outer(one, np.ones(9)), np.outer(other, np.ones(9)))[1] == pytest.approx(expected)


def test_the_best_is_bold_and_the_verdict_is_outside_the_caption(tmp_path):
    summary = pd.DataFrame({"optimizer": ["sgd", "rmsprop"], "loss": [0.2, 0.3], "accuracy": [0.8, 0.9]})
    summary = summary.assign(accuracy_std=[0.01, 0.02], val_accuracy=0.9, accuracy_low=0.7, accuracy_high=1.0)
    write_summary(summary, ["optimizer"], "On my_leaves", "A tie.", tmp_path)
    latex = (tmp_path / "summary.tex").read_text()
    assert r"{SGD} & \textbf{0.200} & 80.0 $\pm$ 1.0 \\" in latex
    assert r"{RMSProp} & 0.300 & \textbf{90.0 $\pm$ 2.0} \\" in latex
    (caption,) = re.findall(r"\\caption.*", latex)
    assert r"my\_leaves" in caption and "A tie." not in caption and "A tie." in latex
    assert re.findall(r"\*\*(.+?)\*\*", (tmp_path / "summary.md").read_text()) == ["0.200", "90.0 ± 2.0"]


def test_text_stays_text_in_markdown_and_latex():
    table = pd.DataFrame({"Test %": [r"[a_b|\input{x}"]})
    assert as_markdown(table).splitlines()[2] == r"| \[a\_b\|\\input{x} |"
    latex = as_latex(table, 1, "50% <", "$x$")
    assert r"{[a\_b\textbar{}\textbackslash input\{x\}} \\" in latex.splitlines()
    assert r"Test \% \\" in latex and r"\caption{50\% \textless{}}" in latex and r"\$x\$" in latex
