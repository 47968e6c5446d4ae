import hashlib
import io
import json
import random
import shutil
import threading
import unicodedata
import zipfile
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import write_photos

import plant_models
from data_prep import __main__ as data_targets
from data_prep import downloads, embrapa
from data_prep.catalogue import DATA_SETS, source_named
from data_prep.downloads import RemoteFile, fetch, zips
from experiments import make_targets
from plant_models import PlantModelsError
from plant_models.files import files_under
from plant_models.registry import MODELS


class Server(BaseHTTPRequestHandler):
    """Serves `files` by path, with ranges. Each of `faults` spoils one download: a status, "cut" or "no range"."""

    def do_GET(self):
        state = self.server
        fault = state.faults.pop(0) if state.faults and self.path.endswith("zip") else None
        start = 0 if fault == "no range" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        state.asked.append((self.path, start))
        content = state.files.get(self.path)
        if isinstance(fault, int) or content is None or start >= len(content):
            return self.send_error(fault or (404 if content is None else 416))
        self.send_response(206 if start else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        with suppress(ConnectionError):  # kagglehub drops its first request when it resumes
            return self.wfile.write(content[start : -1000 if fault == "cut" else None])

    def do_POST(self):
        """Kaggle's API, which describes a data set, and redirects to a download."""
        self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/GetDataset"):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b'{"currentVersionNumber": 1}')
        else:
            self.send_response(302)
            self.send_header("Location", "/all.zip")
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "_WAITS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        server.files, server.faults, server.asked = {}, [], []
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def kaggle(server, tmp_path, monkeypatch):
    """The real client, sent to our server."""
    pytest.importorskip("kagglehub")
    monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda environment: server.address)
    for name in ("HOME", "KAGGLE_CONFIG_DIR", "KAGGLEHUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("KAGGLE_API_TOKEN", "made-up")
    return server


def zip_of(*names, padding=0):
    """Each photo's bytes are its name and a number, which is enough for counting."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, f"{name} {len(names)}")
        if padding:
            archive.writestr(".padding", random.Random(0).randbytes(padding))
    return content.getvalue()


def folder_of(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def offer(server, name, content):
    server.files[f"/{name}"] = content
    return RemoteFile(name, f"{server.address}/{name}", hashlib.sha256(content).hexdigest())


def use_download(monkeypatch, name, download):
    monkeypatch.setitem(DATA_SETS, name, replace(DATA_SETS[name], download=download))


def files_in(data):
    return {name for name in files_under(data) if not name.endswith((".lock", ".padding"))}


def test_every_pair_of_model_and_data_set_is_a_target():
    for model in MODELS:
        for name in DATA_SETS:
            assert make_targets.split_target(f"{model}-{name}") == (model, name)


def test_only_the_first_command_falls_back_on_the_sample(tmp_path, monkeypatch, messages):
    def stop(source, *arguments, **options):
        raise InterruptedError(source.name)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(plant_models), "train", stop)  # `setattr` would import the real one, and Keras
    with pytest.raises(InterruptedError, match="^sample$"):
        make_targets.train("plantxvit-apple")
    assert "Kaggle" in messages.text and "make data-apple" in messages.text
    for target, data in (("plantxvit-apple", Path("data")), ("gcn-apple", None), ("plantxvit-grape", None)):
        with pytest.raises(PlantModelsError, match="There is no .* data in"):
            make_targets.train(target, data)


def test_a_download_is_checked_counted_and_credited(server, tmp_path, monkeypatch, capsys):
    classes = ("Corn___Common_rust", "Corn___healthy", "Grape___healthy", "Background_without_leaves")
    photos = [f"Plant_leave/{name}/1.jpg" for name in classes]
    remote = offer(server, "all.zip", zip_of(*photos))
    use_download(monkeypatch, "maize", zips([replace(remote, checksum="0" * 64)]))
    with pytest.raises(PlantModelsError, match="does not match"):
        data_targets.get("maize", tmp_path)
    assert not files_in(tmp_path)
    use_download(monkeypatch, "maize", zips([remote]))
    data_targets.get("maize", tmp_path)
    printed = capsys.readouterr().out
    assert "2 photos, but 3,852 are published" in printed and "Hughes" in printed and "CC BY-SA" in printed
    assert len(source_named("plantvillage", tmp_path).table) == 3
    assert files_in(tmp_path) == {f"plantvillage/{photo}" for photo in photos}


@pytest.mark.parametrize(
    ("faults", "starts"), [([503, "cut"], [0, 0, 2_000_000]), (["cut", "no range"], [0, 0]), ([429], [0, 0])]
)
def test_a_broken_download_goes_on_from_where_it_stopped(server, tmp_path, faults, starts):
    content = random.Random(0).randbytes(2_000_000) + bytes(1000)
    server.faults = list(faults)
    fetch(offer(server, "a.zip", content), tmp_path / "a.zip")
    assert (tmp_path / "a.zip").read_bytes() == content
    assert [start for _, start in server.asked] == starts


def test_a_download_shows_progress_and_a_refusal_is_not_repeated(server, tmp_path, monkeypatch, messages):
    monkeypatch.setattr("plant_models.console._SECONDS_BETWEEN_LINES", -1)
    remote = offer(server, "a.zip", bytes(2_500_000))
    server.faults = [403]
    with pytest.raises(PlantModelsError, match="403.*ARCHIVE"):
        fetch(remote, tmp_path / "a.zip")
    assert len(server.asked) == 1
    fetch(remote, tmp_path / "a.zip")
    assert "Megabytes: 2 of 3" in messages.text


def test_a_spoilt_file_of_full_length_does_not_block_the_download(server, tmp_path):
    remote, file = offer(server, "a.zip", b"right"), tmp_path / "a.zip"
    file.write_bytes(b"wrong")
    with pytest.raises(PlantModelsError, match="does not match"):
        fetch(remote, file)
    fetch(remote, file)
    assert file.read_bytes() == b"right"


def test_a_second_command_fetches_only_what_the_first_missed(server, tmp_path, monkeypatch):
    parts = ("train", "validation", "test")
    files = [offer(server, f"{part}.zip", zip_of(f"{part}/rust/1.jpg", f"{part}/healthy/1.jpg")) for part in parts]
    use_download(monkeypatch, "beans", zips(files))
    server.faults = [None, 503, 503, 503]
    with pytest.raises(PlantModelsError, match="Run the same command again"):
        data_targets.get("beans", tmp_path)
    server.asked.clear()
    folder_of(tmp_path / ".partial-1-1-beans", {"left by a killed command": b""})
    data_targets.get("beans", tmp_path)
    assert [path for path, _ in server.asked] == ["/validation.zip", "/test.zip"]
    assert Counter(source_named("beans", tmp_path).table["split"]) == {"train": 2, "val": 2, "test": 2}
    assert len(files_in(tmp_path)) == 6


@pytest.mark.parametrize("name", ["sugarcane", "rice"])  # a data set and a competition
def test_kaggle_resumes_and_leaves_no_second_copy(kaggle, tmp_path, name):
    kaggle.files["/all.zip"] = zip_of("rust/1.jpg", "healthy/1.jpg", padding=1_500_000)
    kaggle.faults = ["cut"]
    data_targets.get(name, tmp_path / "data")
    assert kaggle.asked[-1][1] > 0
    assert files_in(tmp_path) == {f"data/{name}/rust/1.jpg", f"data/{name}/healthy/1.jpg"}


def test_kaggle_says_how_to_log_in(kaggle, tmp_path, monkeypatch):
    kaggle.faults = [403]
    with pytest.raises(PlantModelsError, match="(?s)403.*accept the competition's rules"):
        data_targets.get("apple", tmp_path / "data")
    for name in ("KAGGLE_API_TOKEN", "KAGGLE_KEY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(PlantModelsError, match="not authenticated.*Log in"):
        data_targets.get("apple", tmp_path / "data")
    assert len(kaggle.asked) == 1


@pytest.mark.parametrize(
    ("archives", "photos"),
    [
        ({"rust": ["1.jpg"], "scab": ["1.jpg"]}, ["rust/1.jpg", "scab/1.jpg"]),
        ({"001": ["all/rust/1.jpg"], "002": ["all/scab/1.jpg"]}, ["all/rust/1.jpg", "all/scab/1.jpg"]),
        (
            {"train": ["rust/1.jpg", "scab/1.jpg"], "test": ["test/rust/1.jpg"]},
            ["train/rust/1.jpg", "train/scab/1.jpg", "test/rust/1.jpg"],
        ),
    ],
)
def test_a_folder_of_zips_and_a_zip_of_zips_add_up(tmp_path, archives, photos):
    files = {f"{name}.zip": zip_of(*members) for name, members in archives.items()} | {"LICENCE": b""}
    mine = folder_of(tmp_path / "mine", files)
    for data, archive in (("a", mine), ("b", Path(shutil.make_archive(mine, "zip", mine)))):
        data_targets.get("apple-480", tmp_path / data, archive)
        assert files_in(tmp_path / data / "apple-480") == {*photos, "LICENCE"}
    assert files_in(mine) == files.keys()


def test_a_wrong_archive_is_named_and_leaves_nothing(tmp_path):
    clashing = {"a.zip": zip_of("rust/1.jpg"), "b.zip": zip_of("rust/1.jpg", "rust/2.jpg")}
    for archive, message in (
        (folder_of(tmp_path / "clash", clashing), "b.zip holds rust/1.jpg"),
        (folder_of(tmp_path / "papers", {"a.zip": zip_of("paper.pdf")}), "No photos of beans"),
        (folder_of(tmp_path / "cut", {"a.zip": zip_of("1.jpg")[:-30]}), "a.zip cannot be unpacked"),
        (tmp_path / "absent.zip", "does not exist"),
        (tmp_path, "holds the data folder itself"),
    ):
        with pytest.raises(PlantModelsError, match=message):
            data_targets.get("beans", tmp_path / "data", archive)
        assert not files_in(tmp_path / "data")


def test_apple2021_multi_shares_a_download_and_takes_data_options(tmp_path, capsys):
    def write(name, labels):
        folder = write_photos(tmp_path / name, [f"train_images/{number}.jpg" for number in range(len(labels))])
        rows = "".join(f"{number}.jpg,{label}\n" for number, label in enumerate(labels))
        (folder / "train.csv").write_text(f"image,labels\n{rows}")

    six = ["complex", "frog_eye_leaf_spot", "healthy", "powdery_mildew", "rust", "scab"]
    write("apple2021", [*six, "scab complex"])
    data_targets.get("apple2021_multi", tmp_path)
    assert "6 classes, as published" in capsys.readouterr().out
    assert list(source_named("apple2021_multi", tmp_path).table["label"]) == [*six, "complex+scab"]
    for name in ("apple2021_multi", "mine"):
        write(name, ["rust", "scab", "scab rust"])
        assert list(source_named(name, tmp_path, literal_labels=True).table["label"]) == ["rust", "scab", "scab rust"]


def test_plantvillages_leaf_maps_become_groups(tmp_path):
    names = [
        f"plantvillage/raw/{view}/Grape___rot/{n}f___GR {n}.JPG" for view in ("color", "segmented") for n in range(3)
    ]
    (maps := write_photos(tmp_path, names) / "plantvillage/leaf_grouping/filtered_leafmaps").mkdir(parents=True)
    (maps / "Grape___rot.csv").write_text('"File Name","Leaf #"\n"GR 0.JPG",7\n"GR 2.JPG",7\n')
    assert list(source_named("grape", tmp_path).table["group"]) == ["Grape___rot/7", "", "Grape___rot/7"]
    assert not source_named("grape", tmp_path, group_column="none").table["group"].any()


def test_the_users_own_archive_in_coffees_layout(tmp_path):
    inside = write_photos(tmp_path / "lara/classification/dataset", [f"leaf/{number}.jpg" for number in (1, 2, 3)])
    (inside / "dataset-full.csv").write_text("id,predominant_stress,rust\n1,2,1\n2,0,0\n3,5,1\n")
    archive = Path(shutil.make_archive(tmp_path / "lara", "gztar", tmp_path, "lara"))
    data_targets.get("coffee", tmp_path / "data", archive)
    assert list(source_named("coffee", tmp_path / "data").table["label"]) == ["rust", "healthy"]
    assert source_named("coffee", tmp_path / "data", label_column="rust").table["label"].nunique() == 2


MINER, SPOT = "Café (Coffee) - BichoMineiro (Leaf Miner)", "Mandioca (Cassava) - Mancha Branca (White leaf spot)"
EMBRAPA = {
    f"{MINER} - Cropped.zip": zip_of("garbled/bmin001.jpg", "garbled/more/bmin001.jpg", "__MACOSX/._bmin001.jpg"),
    f"{MINER} - 1.zip": zip_of("garbled/DSC_0103.jpg"),
    f"{SPOT} - Cropped.zip": zip_of("1.jpg"),
    "PDDB-Termo_de_uso.pdf": b"terms",
}


def test_embrapa_takes_the_cropped_classes_from_dataverse(server, tmp_path, monkeypatch, capsys):
    listing = "/api/datasets/:persistentId/?persistentId=doi:10.48432/XA1OVL"
    files = []
    for number, (name, content) in enumerate(EMBRAPA.items()):
        files.append({"dataFile": {"id": number, "filename": name, "md5": hashlib.md5(content).hexdigest()}})
        server.files[f"/api/access/datafile/{number}"] = content
    use_download(monkeypatch, "embrapa", partial(embrapa.download, server=server.address))
    server.files[listing] = b"<html>Moved</html>"
    with pytest.raises(PlantModelsError, match="does not list the cropped classes"):
        data_targets.get("embrapa", tmp_path)
    server.files[listing] = json.dumps({"status": "OK", "data": {"latestVersion": {"files": files}}}).encode()
    data_targets.get("embrapa", tmp_path)
    assert [path for path, _ in server.asked[2:]] == ["/api/access/datafile/0", "/api/access/datafile/2"]
    assert Counter(source_named("embrapa", tmp_path).table["label"]) == {MINER: 2, SPOT: 1}
    assert "scores will be too high" in capsys.readouterr().out


def test_embrapa_from_the_users_zips_with_the_users_groups(tmp_path):
    as_on_a_mac = {unicodedata.normalize("NFD", name): content for name, content in EMBRAPA.items()}
    data_targets.get("embrapa", tmp_path, folder_of(tmp_path / "mine", as_on_a_mac))
    assert Counter(source_named("embrapa", tmp_path).table["label"]) == {MINER: 2, SPOT: 1}
    (tmp_path / "embrapa/groups.csv").write_text("image,group\nbmin001.jpg,a\n_bmin001.jpg,a\n1.jpg,b\n")
    assert list(source_named("embrapa", tmp_path).table["group"]) == ["a", "a", "b"]
