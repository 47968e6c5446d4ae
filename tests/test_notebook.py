import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import REPOSITORY, built, finished, picture, settings_for

import plant_models
from plant_models import PlantModelsError

ALONE = ("plantxvit", "plantxvit-lite", "vgg16", "efficientnetv2-b0")


def test_the_manuals_page_runs(format_1, tmp_path, monkeypatch):
    code = "".join(re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/notebook.md").read_text(), re.DOTALL))
    smaller = {'"sample"': repr(str(format_1 / "leaves")), "=224": "=20", "epochs=5": "epochs=2"}
    smaller |= {"blocks=6": 'blocks=1, weights="random"', "callbacks=[stop": "figures=False, callbacks=[stop"}
    for written, used in smaller.items():
        assert written in code
        code = code.replace(written, used)
    monkeypatch.chdir(tmp_path)
    exec(code, names := {"__name__": "__main__"})
    assert np.isfinite(names["history"].history["val_loss"]).all() and len(names["history"].epoch) == 2
    run, data = names["run"], names["data"]
    assert run.classes == data.classes
    assert data.photos.to_numpy().tolist() == run.table("split")[list(data.photos)].to_numpy().tolist()
    assert list(names["predicted"]) == list(run.table("predictions").query("split == 'test'")["predicted"])


def test_graphs_fit_a_graph_model_and_each_epoch_has_its_own_order(leaves):
    data = plant_models.datasets(leaves / "photos", "gcn", image_size=16, segments=4, batch_size=64)
    (inputs, first), (_, second) = (next(iter(data.train)) for _ in range(2))
    assert plant_models.build_model("gcn", 4, width=8)(inputs).shape == first.shape
    assert not np.array_equal(first, second) and np.array_equal(np.sum(first, axis=0), np.sum(second, axis=0))


@pytest.mark.parametrize(
    ("count", "settings", "message"), [(4, {"block": 6}, "no setting 'block'"), (["a", "b"], {}, "class_count")]
)
def test_build_model_refuses_what_it_cannot_build(count, settings, message):
    with pytest.raises(PlantModelsError, match=message):
        plant_models.build_model("plantxvit", count, weights="random", **settings)


def test_most_models_open_in_keras_alone(tmp_path):
    np.save(tmp_path / "image.npy", image := np.asarray(picture(0, (32, 32)), np.float32)[None])
    expected = []
    for name in ALONE:
        settings = settings_for(name, image_size=32)
        model = finished(built(settings, 3), settings)
        model.get_layer("logits").set_weights([weight + 0.5 for weight in model.get_layer("logits").get_weights()])
        model.save(tmp_path / f"{name}.keras")
        expected.append(model(image))
    script = f"""
import sys
sys.modules.update(plant_models=None)
import keras, numpy as np
np.save("logits.npy", [keras.saving.load_model(name + ".keras")(np.load("image.npy")) for name in {ALONE}])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, rtol=1e-4, atol=1e-5)
