import base64
import csv
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event, Thread
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pillow_heif
import pytest
from conftest import REPOSITORY, picture
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

import plant_models
from plant_models import PlantModelsError, Predictor
from plant_models.data.stream import prepared_photos
from plant_models.deploy import web_page
from plant_models.deploy.web_page import Application, WebPage, listen
from plant_models.inputs import Preprocessing
from plant_models.reasons import EXPLANATIONS, REASONS, TOO_DARK
from plant_models.tasks import MultiLabel
from plant_models.workflows.uploads import Diagnoser

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
EXPORT = REPOSITORY / "tests/reference/export-format-1"
CLASSES = ["<b>red", "=green", "blue"]
ABOUT = {"name": "<b>model", "data": "<b>leaves", "classes": CLASSES, "task": "", "notes": []}
expect.set_options(timeout=30_000)


def by_colour(batch):
    """A model that gives 99.5% to the strongest colour, and has that colour as its evidence."""
    pixels = batch["image"].astype(np.float32)
    colours = pixels.mean(axis=(1, 2))
    dark = colours.max(axis=1) < 20
    return {
        "probabilities": np.where(colours == colours.max(axis=1, keepdims=True), 0.995, 0.0025),
        "distance": np.zeros(len(pixels)),
        "unsure": dark,
        "reason": dark * REASONS.index(TOO_DARK),
        "evidence": pixels[:, ::4, ::4],
    }


PREDICTOR = Predictor(CLASSES, Preprocessing(32, False, None, None), by_colour)


def started(diagnose):
    with listen("127.0.0.1", 0) as listener:
        return closing(WebPage(listener, Application(ABOUT, diagnose, "127.0.0.1", framed=False, proxied=False)))


def encoded(image, format="PNG", **options):
    image = Image.new("RGB", (40, 30), image) if isinstance(image, str) else image
    image.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def pictures_in(html):
    found = re.findall(r"base64,([^\"]+)", html)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))).astype(int) for each in found]


def get(url, **headers):
    with urlopen(Request(url, headers=headers)) as response:
        return response.read().decode()


def post(url, name, content, token=None):
    token = token or re.search(r'"token": "(.+?)"', get(url))[1]
    with urlopen(f"{url}answer?token={token}&name={name}", content) as response:
        return json.load(response)


def drop(page, files):
    page.evaluate(
        """files => {
            const dataTransfer = new DataTransfer();
            for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
        }""",
        [(name, list(content)) for name, content in files.items()],
    )


@pytest.fixture
def server():
    with started(Diagnoser(PREDICTOR)) as server:
        yield server


@pytest.fixture(scope="module")
def tab():
    if not BROWSER:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
        browser = playwright.chromium.launch(executable_path=BROWSER, args=camera)
        yield browser.new_page(viewport={"width": 390, "height": 800})


@pytest.fixture
def page(tab, server):
    tab.goto(server.local_url)
    return tab


def test_twenty_photos_get_a_row_each_a_summary_and_the_csv_of_predict(page, server, tmp_path, monkeypatch):
    files = {f"{number}.png": encoded("red" if number < 12 else "lime") for number in range(17)}
    files |= {"=1+1, <b>é & #.png": encoded("blue"), "night.png": encoded("black"), "page.jpg": b"<html>"}
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.reload()
    drop(page, files)

    expect(page.get_by_role("status")).to_have_text(
        "20 photos: <b>red (12); =green (5); blue (1); not sure (1); not read (1)."
    )
    expect(page.locator(".row h3")).to_have_text(list(files))
    expect(page.locator(".verdict")).to_have_text(12 * ["<b>red"] + 5 * ["=green"] + ["blue", "Not sure", "Not read"])
    assert "99.5%" in page.locator(".row").first.inner_text()
    unsure = page.locator(".row", has_text="night.png").inner_text()
    assert EXPLANATIONS[TOO_DARK] in unsure and "Only guesses" in unsure
    assert page.get_by_alt_text("Heatmap").count() == 18
    assert page.locator("b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert all(url.startswith(server.local_url) for url in requested)

    with page.expect_download() as download:
        page.get_by_text("Save CSV of 20 photos").click()
    monkeypatch.chdir(tmp_path)
    for name, content in files.items():
        Path(name).write_bytes(content)
    plant_models.predict(PREDICTOR, list(files), "predicted.csv")
    saved = Path(download.value.path()).read_text("utf-8")
    assert saved == Path("predicted.csv").read_text("utf-8")
    assert list(csv.reader(io.StringIO(saved)))[18][0] == "'=1+1, <b>é & #.png"


def test_heic_tiff_and_portrait_photos_are_answered_and_shown_upright(page, tmp_path):
    portrait = Image.new("RGB", (60, 120), "red")
    portrait.paste("blue", (0, 0, 60, 30))
    pillow_heif.from_pillow(portrait).save(tmp_path / "IMG_0001.HEIC")
    portrait.save(tmp_path / "scan.tif")
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    portrait.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif)

    with page.expect_file_chooser() as chooser:
        page.get_by_text("Choose photos").click()
    assert ".heic" in chooser.value.element.get_attribute("accept").split(",")
    chooser.value.set_files(sorted(tmp_path.iterdir()))

    expect(page.locator(".verdict")).to_have_text(3 * ["<b>red"])
    for row in page.locator(".row").all():
        photo, heatmap = pictures_in(row.inner_html())
        assert photo[20, 100].argmax() == 2 and photo[-20, 100].argmax() == 0
        assert heatmap[-20, 100, 1] > heatmap[20, 100, 1] + 100  # yellow where it is red
        for image in row.locator("img").all():
            expect(image).to_have_js_property("naturalHeight", 448)
            assert image.bounding_box()["height"] == pytest.approx(2 * image.bounding_box()["width"], abs=2)
    (image := page.get_by_alt_text("Heatmap").first).click()
    assert image.bounding_box()["height"] == 448


def test_a_pdf_gets_a_plain_message_and_the_answer_stays(page):
    drop(page, {"leaf.png": encoded("blue")})
    expect(page.locator(".verdict")).to_have_text("blue")
    drop(page, {"notes.pdf": b"%PDF-1.7"})
    expect(page.get_by_role("alert")).to_contain_text("notes.pdf is not a photo. Choose JPEG")
    expect(page.locator(".verdict")).to_be_visible()

    drop(page, {"notes.pdf": b"%PDF-1.7", "other.png": encoded("blue")})
    expect(page.locator("#latest .row", has_text="notes.pdf")).to_contain_text("it is not a photo; choose a JPEG")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_offline_the_old_answer_goes_and_the_photo_can_be_tried_again(page):
    drop(page, {"old.png": encoded("blue")})
    expect(page.locator(".verdict")).to_be_visible()
    page.context.set_offline(True)
    try:
        drop(page, {"new.png": encoded("lime")})
        expect(page.locator("#latest")).to_contain_text("The model cannot be reached")
    finally:
        page.context.set_offline(False)
    expect(page.locator(".verdict")).to_be_hidden()
    expect(page.get_by_role("status")).to_have_text("1 photo: no answer (1).")
    page.get_by_text("Try again").click()
    expect(page.locator(".verdict:visible")).to_have_text("=green")
    expect(page.get_by_text("Save CSV of 2 photos")).to_be_visible()
    page.get_by_text("Clear").click()
    expect(page.locator(".row")).to_have_count(0)


def test_a_slow_answer_shows_work_and_never_lands_beside_a_newer_photo(tab):
    may_answer = {"slow.png": Event(), "new.png": Event()}

    def slowly(name, content):
        may_answer[name].wait(60)
        return Diagnoser(PREDICTOR)(name, content)

    with started(slowly) as server:
        tab.goto(server.local_url)
        drop(tab, {"slow.png": encoded("blue")})
        expect(tab.locator("#latest .content")).to_have_text("Working…")
        drop(tab, {"new.png": encoded("lime")})
        may_answer["slow.png"].set()
        expect(tab.locator("#earlier .verdict")).to_have_text("blue")
        expect(tab.locator(".row:visible")).to_have_text("new.pngWorking…")
        may_answer["new.png"].set()
        expect(tab.locator(".verdict:visible")).to_have_text("=green")


def test_the_camera_takes_a_photo_and_is_switched_off(page):
    page.get_by_text("Take a photo").click()
    page.get_by_text("Use this picture").click()
    expect(page.locator(".row", has_text="camera-1.jpg").get_by_alt_text("Your photo")).to_be_visible()
    assert not page.evaluate("document.querySelector('video').srcObject.active")


def test_a_file_over_the_limit_is_refused_by_the_page_and_by_the_server(tab, monkeypatch):
    monkeypatch.setattr(web_page, "MAX_UPLOAD_BYTES", 50)
    with started(Diagnoser(PREDICTOR)) as server:
        tab.goto(server.local_url)
        with tab.expect_request(lambda request: request.method == "POST") as sent:
            drop(tab, {"large.png": encoded("red")})
        expect(tab.locator(".row")).to_contain_text("MB; save a smaller copy")
        assert not sent.value.post_data_buffer
        assert "save a smaller copy" in post(server.local_url, "large.png", encoded("red"))["line"]


def test_only_the_page_itself_can_use_the_server(server):
    with urlopen(server.local_url) as response:
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
        assert "Access-Control-Allow-Origin" not in response.headers
    with pytest.raises(HTTPError, match="403"):
        post(server.local_url, "leaf.png", encoded("red"), token="guessed")
    for name in ("other.example", "127.0.0.1.example", "localhost.example:7860"):
        with pytest.raises(HTTPError, match="403"):
            get(server.local_url, Host=name)
    for name in ("localhost:9000", "192.0.2.1:7860", "[::1]:7860", socket.gethostname()):
        assert "Check a leaf" in get(server.local_url, Host=name)


def test_a_file_name_is_never_a_path_and_nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("../leaf.png", str(tmp_path / "leaf.png"), "table.csv", "sample", "", 300 * "a" + ".png"):
        assert Diagnoser(PREDICTOR)(name, encoded("blue"))["line"].startswith(f"{name},blue,")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="elsewhere a photo is on disk while it is answered")
def test_a_server_that_is_terminated_during_an_answer_leaves_no_photo(tmp_path):
    script = """
import time
from plant_models.deploy.predictor import Predictor, Preprocessing
from plant_models.deploy.web_page import Application, WebPage, listen
from plant_models.workflows.uploads import Diagnoser
slow = Predictor(["a", "b"], Preprocessing(8, False, None, None), lambda _: (print(flush=True), time.sleep(60)))
about = {"name": "", "data": "", "classes": slow.classes, "task": "", "notes": []}
page = WebPage(listen("127.0.0.1", 0), Application(about, Diagnoser(slow), "", False, False))
print(page.local_url, flush=True)
page.block_thread()
"""
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", script], cwd=REPOSITORY, **options) as process:
        url = process.stdout.readline().strip()
        Thread(target=lambda: (process.stdout.readline(), process.terminate())).start()
        with pytest.raises(ConnectionError):
            post(url, "leaf.png", encoded("red"))
    assert process.returncode == -signal.SIGTERM
    assert list(tmp_path.rglob("upload.png"))  # the link, which shows that this is the place to look
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and not file.is_symlink()]


def test_every_disease_of_a_multi_label_answer_is_listed_and_in_the_heatmap():
    task = MultiLabel(["a", "b", "c", "d", "e___leaf_spot"], [], [0.5, 0.8, 0.5, 0.5, 0.5])
    given = {"probabilities": np.array([[0.9, 0.75, 0.99996, 0.7, 0.8]]), "unsure": [0], "distance": [0], "reason": [0]}
    heatmap = Mock(return_value=np.ones((8, 8), np.float32))
    predictor = Predictor(task.classes, PREDICTOR.preprocessing, lambda _: given, task.record)
    answer = Diagnoser(predictor, heatmap)("x.png", encoded("red"))
    assert answer["label"] == "a+c+d+e: leaf spot" and ",a+c+d+e___leaf_spot," in answer["line"]
    assert re.findall("<span>(.*)</span>", answer["html"]) == [
        *("c", "over 99.9%", "a", "90.0%", "e: leaf spot", "80.0%", "d", "70.0%")
    ]
    assert [call.args[1] for call in heatmap.call_args_list] == [0, 2, 3, 4]


def test_a_run_says_what_it_knows_and_how_well_and_draws_the_heatmap_of_explain(format_1):
    from plant_models.explanations.methods import explainers, readable
    from plant_models.reporting import overlays
    from plant_models.workflows.explaining import explained_batches, explained_model

    run = plant_models.Run.open(REPOSITORY / "tests/reference/run-format-1")  # it is never unsure
    run = replace(run, notes=["2 photos are copies: private/a.jpg, private/b.jpg."])
    file = next((format_1 / "leaves/rust").iterdir())
    with closing(plant_models.serve(run, port=0, wait=False)) as server:
        assert server.local_url.startswith("http://127.0.0.1:")
        text = " ".join(re.sub("<[^>]+>", " ", get(server.local_url)).split())
        answer = post(server.local_url, file.name, file.read_bytes())
    tested = run.table("predictions").query("split == 'test'")
    right = tested["label"] == tested["predicted"]
    assert f"right for {right.mean():.1%} of {len(right)} test photos" in text
    for name, own in right.groupby(tested["label"]):
        assert f"{name.replace('_', ' ')} {own.sum()} of {len(own)}" in text
    for words in ("knows only healthy", "tested only on photos like", "confirmed before you treat", "drawn by code"):
        assert words in text
    assert "2 photos are copies." in text and "private" not in text

    method = run.spec.default_method
    photos = prepared_photos([file], run.preprocessing, overlays.display_size)
    ((explained, (photo,)),) = explained_batches(explainers(explained_model(run), [method]), photos)
    assert answer["label"] == run.classes[explained.targets[0]]
    expected = overlays.overlay(photo.display, readable(explained.maps[method][0], method))
    assert np.abs(pictures_in(answer["html"])[1] - expected).mean() < 3


def test_an_export_shows_its_card_and_answers_without_a_heatmap(format_1):
    with closing(plant_models.serve(format_1 / "lite-quantised.tflite", port=0, wait=False)) as server:
        assert "<p>Accuracy is" in get(server.local_url)
        assert len(pictures_in(post(server.local_url, "leaf.png", encoded(picture(0)))["html"])) == 1
    with listen("127.0.0.1", server.port):  # closing freed it
        pass


@pytest.mark.parametrize("colab", [False, True])
def test_a_notebook_shows_the_page_in_its_cell(colab, format_1, monkeypatch):
    display, output = Mock(), Mock()
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None)))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    if colab:
        monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(output=output))
    with closing(plant_models.serve(format_1 / "lite-quantised.tflite", port=0, wait=False)) as server:
        request = Request(server.local_url, headers={"Host": "proxy.example"} if colab else {})
        with urlopen(request) as response:
            assert "frame-ancestors" not in response.headers["Content-Security-Policy"]
    if colab:
        assert output.serve_kernel_port_as_iframe.call_args.args == (server.port,) and not display.mock_calls
    else:
        assert display.IFrame.call_args.args[0] == server.local_url
        display.display.assert_called_once_with(display.IFrame.return_value)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(PlantModelsError, match="another --port"):
        plant_models.serve(EXPORT, port=taken.getsockname()[1], wait=False)
