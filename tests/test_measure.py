"""`measure`, on leaves that are drawn here, so that their diseased share is known exactly."""

import cv2
import numpy as np
import pandas as pd
import pytest
from conftest import cli, command, picture
from PIL import Image

import plant_models
from plant_models import PlantModelsError
from plant_models.severity.colour_rule import segment_by_colour
from plant_models.severity.leaf import NoLeaf
from plant_models.severity.measurement import Measurement
from plant_models.severity.painted import find_masks, read_examples

WHITE, GREEN, BROWN, YELLOW, MILDEW = (235, 235, 230), (70, 115, 45), (105, 62, 30), (205, 175, 50), (175, 195, 170)
SPOTS = ((130, 110, 14), (200, 95, 8), (250, 150, 18), (170, 165, 6), (290, 112, 10))


def drawn(spots=SPOTS, colour=BROWN, ground=WHITE, zoom=1, shadow=False):
    """A photo of a veined leaf, the leaf's mask, and that of its lesions."""
    leaf, lesions = np.zeros((2, 260 * zoom, 420 * zoom), np.uint8)
    cv2.ellipse(leaf, (210 * zoom, 130 * zoom), (160 * zoom, 80 * zoom), 0, 0, 360, 1, -1)
    for x, y, radius in spots:
        cv2.circle(lesions, (x * zoom, y * zoom), round(radius * zoom), 1, -1)
    leaf, lesions = leaf > 0, (leaf & lesions) > 0
    photo = np.full((*leaf.shape, 3), ground, np.uint8)
    if shadow:
        photo[np.roll(leaf, (18, 22), (0, 1))] //= 3
    photo[leaf] = GREEN
    cv2.line(photo, (55 * zoom, 130 * zoom), (365 * zoom, 130 * zoom), (120, 150, 70), 3 * zoom)
    photo[lesions] = colour
    noise = np.random.default_rng(0).integers(0, 6, (260, 420, 3), np.uint8)
    return cv2.add(cv2.GaussianBlur(photo, (3, 3), 0.6), np.tile(noise, (zoom, zoom, 1))), leaf, lesions


def percent(leaf, lesions):
    return 100 * lesions.sum() / leaf.sum()


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


@pytest.mark.parametrize("colour", [BROWN, YELLOW, (38, 34, 30)])
@pytest.mark.parametrize(
    "ground, light, shadow",
    [
        (WHITE, 1, False), (WHITE, 1, True), ((8, 8, 10), 1, False), ((120, 120, 120), 1, True),
        ((30, 70, 180), 1, True), ((130, 170, 225), 1, False), ((170, 130, 90), 1, False),
        (WHITE, 0.35, False), (WHITE, 1.2, False), (WHITE, (1.05, 0.9, 0.62), True), (WHITE, (0.75, 0.9, 1.05), False),
    ],
)  # fmt: skip
def test_area_and_count_hold_on_any_plain_ground_and_in_any_light(ground, light, shadow, colour):
    photo, leaf, lesions = drawn(colour=colour, ground=ground, shadow=shadow)
    found = Measurement.of((photo * np.array(light)).clip(0, 255).astype(np.uint8), segment_by_colour)
    assert found.percent_diseased == pytest.approx(percent(leaf, lesions), rel=0.1)
    assert found.lesion_count == len(SPOTS)


@pytest.mark.parametrize(
    "spots, part",
    [
        ((), np.s_[:, :]), (((260, 130, 150),), np.s_[:, :]), (((350, 130, 40), (200, 55, 25)), np.s_[:, :]),
        (SPOTS, np.s_[50:211, 50:371]), (SPOTS, np.s_[:, 100:320]),
    ],
    ids=["healthy", "mostly dead", "on the margin", "cropped tight", "cut off"],
)  # fmt: skip
def test_other_leaves_and_framings(spots, part):
    photo, leaf, lesions = (np.ascontiguousarray(each[part]) for each in drawn(spots))
    found = Measurement.of(photo, segment_by_colour)
    assert found.percent_diseased == pytest.approx(percent(leaf, lesions), rel=0.08, abs=0.1)


def test_a_hole_and_a_label_are_neither_leaf_nor_lesion():
    photo, leaf, lesions = drawn(ground=(150, 150, 155))
    photo[140:165, 100:135], leaf[140:165, 100:135] = (152, 152, 157), False
    photo[5:30, 5:50] = (200, 40, 40)
    found = Measurement.of(photo, segment_by_colour)
    assert found.percent_diseased == pytest.approx(percent(leaf, lesions), rel=0.1) and found.lesion_count == len(SPOTS)


def test_a_large_photo_keeps_lesions_that_a_reduced_one_would_lose():
    specks = [(x, y, 0.5) for x in range(110, 320, 30) for y in (90, 110, 150, 170)]
    photo, leaf, lesions = drawn(specks, zoom=8)
    found = Measurement.of(photo, segment_by_colour)
    assert found.lesion_count == len(specks)
    assert found.percent_diseased == pytest.approx(percent(leaf, lesions), rel=0.4)


def test_there_is_no_number_without_a_leaf_on_a_plain_ground():
    photo, leaf, _ = drawn()
    field = np.where(leaf[..., None], photo, np.asarray(picture(0, (420, 260))))
    ball = np.where(leaf[..., None], np.uint8([200, 30, 40]), photo)
    blank = [np.full(shape, 200, np.uint8) for shape in ((200, 300, 3), (1, 1, 3), (2, 900, 3))]
    for each in (field, ball, photo[90:170, 120:300].copy(), photo * 0, *blank):
        with pytest.raises(NoLeaf):
            Measurement.of(each, segment_by_colour)


def flat(leaf, lesions, *colours):
    return np.uint8(colours)[leaf.astype(int) + lesions]


def with_paint(photo, lesions, colour, opacity=1.0):
    return np.where(lesions[..., None], opacity * np.array(colour) + (1 - opacity) * photo, photo).astype(np.uint8)


def rims(lesions):
    return lesions & (cv2.erode(lesions.view(np.uint8), np.ones((3, 3))) == 0)


PAINTINGS = {
    "leaf.png": lambda p, leaf, spots: flat(leaf, spots, (0, 0, 0), (0, 176, 0), (255, 0, 0)),
    "Leaf_mask.jpg": lambda p, leaf, spots: flat(leaf, spots, (255, 255, 255), (34, 177, 76), (237, 28, 36)),
    "leaf.jpg.png": lambda p, leaf, spots: flat(leaf, spots, 0, 0, 255),
    "leaf.bmp": lambda p, leaf, spots: flat(leaf, spots, 255, 255, 0),
    "leaf.tif": lambda p, leaf, spots: flat(leaf, spots, 0, 1, 2),
    "leaf_label.png": lambda p, leaf, spots: flat(leaf, spots, 0, 0, 1),
    "leaf_lesions.png": lambda p, leaf, spots: flat(leaf, spots, (0, 0, 0, 0), (0, 0, 0, 0), (255, 0, 0, 128)),
    "leaf-mask.png": lambda p, leaf, spots: flat(leaf, spots, (0, 0, 0), (0, 255, 0), (255, 0, 0))[::2, ::2].copy(),
    "leaf - Copy.jpg": lambda p, leaf, spots: with_paint(p, spots, (237, 28, 36)),
    "leaf painted.png": lambda p, leaf, spots: with_paint(p, spots, (0, 0, 255), 0.5),
    "leaf_edited.png": lambda p, leaf, spots: with_paint(p, rims(spots), (255, 0, 0)),
    "mask_leaf.png": lambda p, leaf, spots: with_paint(with_paint(p, leaf, (0, 255, 0)), spots, (255, 0, 0)),
    "leaf_seg.png": lambda p, leaf, spots: with_paint(with_paint(p, ~leaf, (0, 0, 0)), spots, (255, 0, 0)),
}


@pytest.mark.parametrize("name", PAINTINGS)
@pytest.mark.parametrize("spots", [SPOTS, ((260, 130, 130),)], ids=["spotted", "mostly dead"])
def test_masks_are_read_as_people_save_them(name, spots, tmp_path):
    photo, leaf, lesions = drawn(spots)
    file = save(tmp_path / "leaf.jpg", photo, quality=95)
    save(tmp_path / "masks" / name, PAINTINGS[name](np.asarray(Image.open(file)), leaf, lesions))
    (example,) = read_examples(find_masks([file], tmp_path / "masks"))
    assert percent(example.mask, example.lesions) == pytest.approx(percent(leaf, lesions), rel=0.1)


def test_masks_teach_a_sign_that_the_colour_rule_does_not_know(tmp_path):
    truths = []
    for number in range(4):
        photo, leaf, lesions = drawn([(x - 9 * number, y, size + 2 * number) for x, y, size in SPOTS], MILDEW)
        save(tmp_path / f"{number}.png", photo)
        truths.append(percent(leaf, lesions))
        if number < 2:
            save(tmp_path / f"{number}_mask.png", with_paint(photo, lesions, (255, 0, 0)))
    assert plant_models.measure(tmp_path / "3.png")["percent_diseased"][0] < truths[3] / 2
    np.testing.assert_allclose(plant_models.measure(tmp_path, masks=tmp_path)["percent_diseased"], truths, rtol=0.12)


@pytest.mark.parametrize(
    "name, paint, message",
    [
        ("other.png", lambda photo, mask: mask, "No picture in .* is named as one of the photos"),
        ("leaf.png", lambda photo, mask: mask[:, :200], "another shape"),
        ("leaf.png", lambda photo, mask: mask[::20, ::20].copy(), "too small"),
        ("leaf.png", lambda photo, mask: photo, "must show both lesions and healthy"),
        ("leaf.png", lambda photo, mask: mask * 0, "must show both lesions and healthy"),
        ("leaf.png", lambda photo, mask: np.roll(mask, 130, axis=0), "does not lie on the leaf"),
    ],
)
def test_a_mask_that_cannot_be_right_is_named(name, paint, message, tmp_path):
    photo, leaf, lesions = drawn()
    save(tmp_path / "masks" / name, paint(photo, PAINTINGS["leaf.png"](photo, leaf, lesions)))
    with pytest.raises(PlantModelsError, match=message):
        plant_models.measure(save(tmp_path / "leaf.png", photo), tmp_path / "out.csv", masks=tmp_path / "masks")
    assert not (tmp_path / "out.csv").exists()


def test_every_photo_gets_a_row_and_an_overlay_without_tensorflow(tmp_path):
    photo, leaf, lesions = drawn()
    for name, pixels in (("a/leaf.png", photo), ("b/leaf.png", drawn(())[0]), ("b/sky.png", photo * 0 + 200)):
        save(tmp_path / name, pixels)
    (tmp_path / "b/torn.jpg").write_bytes(b"")
    options = "--csv", tmp_path / "out.csv", "--overlays", tmp_path / "overlays"
    done = command("measure", tmp_path, *options, without=("tensorflow", "keras"))
    assert done.returncode == 1 and "torn.jpg" in done.stderr and "Traceback" not in done.stderr
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table)[:4] == ["path", "percent_diseased", "lesions", "status"]
    assert list(table["status"]) == ["ok", "ok", "no leaf", "error"] and "white paper" in table["reason"][2]
    np.testing.assert_allclose(table["percent_diseased"], [percent(leaf, lesions), 0, np.nan, np.nan], rtol=0.1)
    overlays = [np.asarray(Image.open(tmp_path / "overlays" / name)) for name in table["overlay"][:3]]
    assert [(each == (255, 0, 255)).all(axis=-1).any() for each in overlays] == [True, False, False]

    # The overlays are not photos, and one that was edited is not replaced.
    assert len(plant_models.measure(tmp_path, overlays=tmp_path / "overlays")) == 4
    save(tmp_path / "overlays" / table["overlay"][0], photo)
    with pytest.raises(PlantModelsError, match="was edited"):
        plant_models.measure(tmp_path, overlays=tmp_path / "overlays")


def test_by_folder_gives_incidence_and_mean_severity(tmp_path, capsys):
    truths = []
    for number, spots in enumerate((SPOTS, SPOTS[:3], ())):
        photo, leaf, lesions = drawn(spots)
        save(tmp_path / f"north/{number}.png", photo)
        truths.append(percent(leaf, lesions))
    for name in ("north/sky.png", "south/sky.png"):
        save(tmp_path / name, photo * 0)
    north, south = plant_models.measure(tmp_path, by="folder").to_dict("records")
    assert [north[name] for name in ("photos", "unsure", "diseased", "incidence")] == [4, 1, 2, 2 / 3]
    assert north["mean_percent_diseased"] == pytest.approx(np.mean(truths), rel=0.1)
    assert np.isnan([south["incidence"], south["mean_percent_diseased"]]).all()
    cli("measure", tmp_path, "--by", "folder")
    assert "67% (21% to 94%)" in capsys.readouterr().out
