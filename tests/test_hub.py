"""Fetching weights, from a server on this machine that stands in for the hub."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save

from plant_models.architectures.hub import weights_file
from plant_models.data.cache import key_of
from plant_models.errors import WeightsUnavailable

REVISION = "a" * 40
TENSORS = {"a": np.arange(6, dtype=np.float32), "b": np.ones(10**5, np.float32), "c": np.arange(3, dtype=np.float16)}
FILE = save(TENSORS)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    seen = SimpleNamespace(requests=set(), sent=0, failures=0, ranges=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.requests.add((self.path, self.headers["Authorization"]))
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            body = FILE[first : last + 1]
            seen.sent += len(body)
            seen.failures -= 1
            self.send_response(503 if seen.failures >= 0 else 206 if seen.ranges else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.hf_hub_url", lambda repository, file, revision: f"{url}/{revision}")
        # Hub clients may ask the real hub about their surroundings when they build headers.
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("PLANT_MODELS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_TOKEN", "made-up")
        yield seen
        server.shutdown()


def test_only_the_named_tensors_are_fetched_with_the_token_and_a_retry(hub):
    hub.failures = 1
    tensors = load_file(weights_file("lab/net", REVISION, ["c", "a"]))
    np.testing.assert_equal(tensors, {name: TENSORS[name] for name in "ac"})
    assert hub.requests == {(f"/{REVISION}", "Bearer made-up")} and hub.sent < 1000


def test_a_server_without_ranges_or_a_missing_tensor_gets_a_message(hub):
    with pytest.raises(WeightsUnavailable, match="not the expected one.*--weights FILE"):
        weights_file("lab/net", REVISION, ["z"])
    hub.ranges = False
    with pytest.raises(WeightsUnavailable, match="did not send the part"):
        weights_file("lab/net", REVISION, ["a"])


def test_offline_only_the_caches_are_used(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(WeightsUnavailable, match="offline mode"):
        weights_file("lab/net", REVISION, ["a"])
    from_release_0_3 = tmp_path / f"cache/weights/{key_of('lab/net', ['a'])}.safetensors"
    for file in (from_release_0_3, tmp_path / f"hub/models--lab--net/snapshots/{REVISION}/model.safetensors"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(FILE)
        assert weights_file("lab/net", REVISION, ["a"]) == file
    assert not hub.requests
