import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from conftest import picture

from plant_models.data.preprocessing import resize
from plant_models.deploy.litert_writer import convert
from plant_models.deploy.quantisation import quantised
from plant_models.deploy.rounding import KernelInputs

PICTURES = [resize(picture(seed), 16) for seed in range(24)]


@pytest.fixture(scope="module")
def network():
    """Its channels differ a hundredfold in size, one is dead, and one is only a bias."""
    keras.utils.set_random_seed(0)
    image = keras.Input((16, 16, 3), name="image")
    x = keras.layers.Conv2D(32, 3, activation="relu")(image / 64 - 2)
    x = keras.layers.MaxPooling2D()(keras.layers.Conv2D(64, 3, activation="relu", name="uneven")(x))
    branches = [keras.layers.Conv2D(32, size, padding="same", name=f"{size}") for size in (3, 5)]
    x = keras.layers.Concatenate()([branch(x) for branch in branches])
    model = keras.Model(image, keras.layers.Dense(64)(keras.layers.Reshape((-1, 64))(x)))
    gains, uneven = np.geomspace(0.1, 10, 64), model.get_layer("uneven")
    uneven.set_weights([uneven.kernel * gains * (np.arange(64) > 1), gains * (np.arange(64) == 1)])
    for branch in branches:
        branch.kernel.assign(branch.kernel / gains[:, None])
    return model, convert(model, lambda batch: {"tokens": model(keras.ops.cast(batch["image"], "float32"))})


def test_both_forms_give_keras_its_outputs_on_new_pictures(network):
    model, content = network
    forms = dict(quantised(content, PICTURES[:20], integer_convolutions=True, integer_dense=True))
    expected = model(np.float32(PICTURES[20:])).numpy()
    for name, tolerance, types in (("integer", 0.03, "float32 int8 int8 int8"), ("weights", 0.01, "float32 " * 4)):
        interpreter = Interpreter(model_content=forms[name])
        actual = [interpreter.get_signature_runner()(prepared=each[None])["tokens"][0] for each in PICTURES[20:]]
        assert np.std(actual - expected) < tolerance * expected.std() and len(forms[name]) < len(content) / 3
        convolved = [op["inputs"][0] for op in interpreter._get_ops_details() if op["op_name"] == "CONV_2D"]
        assert [interpreter._get_tensor_details(each, 0)["dtype"].__name__ for each in convolved] == types.split()


def test_integers_are_not_offered_for_a_small_part_of_the_arithmetic(network):
    assert list(dict(quantised(network[1], PICTURES[:2], integer_convolutions=False, integer_dense=True))) == [
        "weights"
    ]


def test_rounding_keeps_the_outputs_better_than_rounding_each_weight_alone():
    random = np.random.default_rng(0)
    rows = np.float32(random.normal(size=(9, 256, 10)) @ random.normal(size=(10, 100)) + 5)
    kernel, inputs = np.float32(random.normal(size=(7, 100))), KernelInputs((100,))
    for each in rows[:-1]:
        inputs.add(each)
    rounded, scales, bias = inputs.rounded(kernel, 0, 1)
    errors = rows[-1] @ (rounded * scales[:, None] - kernel).T + bias
    alone = rows[-1] @ (np.round(kernel / scales[:, None]) * scales[:, None] - kernel).T
    assert errors.std() < alone.std(axis=0).mean() / 2 and abs(errors.mean(axis=0)).max() < errors.std() / 2
