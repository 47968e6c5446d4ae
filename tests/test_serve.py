import shutil
import socket
from dataclasses import replace

import pytest
from conftest import REPOSITORY
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import plant_models
from plant_models import PlantModelsError

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


@pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")
def test_the_page_on_a_phone(leaves, port, tmp_path):
    run = plant_models.train("sample", "gcn", tmp_path / "run", image_size=48, epochs=8, figures=False)
    run = replace(run, classes=[f"<b>{name}" for name in run.classes], data=run.data | {"name": "<b>mine"})
    answers = plant_models.predict(run, leaves / "photos")
    sure = answers.query("status == 'ok'").iloc[0]
    Image.new("RGB", (64, 64), "blue").save(tmp_path / "sky.png")
    (tmp_path / "page.jpg").write_text("<html>")

    server = plant_models.serve(run, port=port, wait=False)
    try:
        assert (server.server.config.host, server.share, server.analytics_enabled) == ("127.0.0.1", False, False)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=BROWSER).new_page(viewport={"width": 360, "height": 740})
            elsewhere = []
            page.route(
                lambda url: not url.startswith(server.local_url),
                lambda route: (elsewhere.append(route.request.url), route.abort()),
            )
            page.goto(server.local_url)
            heatmap = page.get_by_text("Heatmap")
            for file, text in (
                (sure["path"], sure["label"]),
                (tmp_path / "sky.png", "Only guesses: <b>"),
                (tmp_path / "page.jpg", "page.jpg: it is not a picture"),
            ):
                page.locator("input[type=file]").first.set_input_files(file)
                expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)
                expect(heatmap).to_be_visible(visible=file == sure["path"])
                assert page.evaluate("document.documentElement.scrollWidth") <= 360
                assert page.locator("b").count() == 0
                page.get_by_label("Remove Image").click()
                expect(page.get_by_text(text).first).to_be_hidden()
            assert not elsewhere
    finally:
        server.close()


def test_a_port_in_use_is_named(port):
    with socket.create_server(("127.0.0.1", port)), pytest.raises(PlantModelsError, match="another --port"):
        plant_models.serve(REPOSITORY / "tests/reference/export-format-1", port=port, wait=False)
