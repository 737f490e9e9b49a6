import bz2
import hashlib
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from oplbench import UserError
from oplbench.datasets import Categorical, MultiLabel
from oplbench.datasets.files import PublishedFile
from oplbench.datasets.named import Digits, Scene, Yeast

CONTENT = b"0,1 1:2\n"


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A file on a loopback server, an empty cache, and the folder that is served."""
    served = tmp_path / "served"
    served.mkdir()
    (served / "part.bz2").write_bytes(bz2.compress(CONTENT))
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OPLBENCH_DATA", raising=False)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/part.bz2"
        yield PublishedFile("set", url, hashlib.sha256(CONTENT).hexdigest())
        server.shutdown()


def test_a_download_is_cached(published, tmp_path):
    path = published.fetch()
    assert path == tmp_path / "cache/set/part.bz2"
    assert bz2.decompress(path.read_bytes()) == CONTENT
    (tmp_path / "served/part.bz2").unlink()
    assert published.fetch() == path


@pytest.mark.parametrize("served", [bz2.compress(b"other"), b"<html>", None])
def test_a_bad_download_is_refused_and_not_kept(published, tmp_path, served):
    (tmp_path / "served/part.bz2").unlink()
    if served:
        (tmp_path / "served/part.bz2").write_bytes(served)
    with pytest.raises(UserError, match=r"cannot download .*set/part\.bz2 .*OPLBENCH_DATA"):
        published.fetch()
    assert not list((tmp_path / "cache/set").iterdir())


def test_local_folders_come_first_and_are_checked(published, tmp_path, monkeypatch):
    local = tmp_path / "second/set/part.bz2"
    local.parent.mkdir(parents=True)
    monkeypatch.setenv("OPLBENCH_DATA", f"{tmp_path / 'first'}{os.pathsep}{tmp_path / 'second'}")
    local.write_bytes(bz2.compress(CONTENT, compresslevel=1))
    assert published.fetch() == local
    local.write_bytes(bz2.compress(b"a stand-in"))
    with pytest.raises(UserError, match=r"second/set/part\.bz2: its checksum"):
        published.fetch()


def test_digits():
    data = Digits().load()
    assert data.space == Categorical(10)
    assert (data.train_features.shape, data.test_features.shape) == ((1348, 64), (449, 64))


@pytest.mark.usefixtures("published_data")
@pytest.mark.parametrize(
    ("adapter", "train", "test", "features", "labels", "cardinality"),
    [(Yeast, 1500, 917, 103, 14, 4.237), (Scene, 1211, 1196, 294, 6, 1.074)],
)
def test_published_statistics(adapter, train, test, features, labels, cardinality):
    data = adapter().load()
    assert data.space == MultiLabel(labels)
    assert data.train_features.shape == (train, features)
    assert data.test_features.shape == (test, features)
    found = (data.train_labels.sum() + data.test_labels.sum()) / (train + test)
    assert found == pytest.approx(cardinality, abs=5e-4)
