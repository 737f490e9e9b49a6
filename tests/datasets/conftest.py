import pytest


@pytest.fixture
def no_downloads(monkeypatch, tmp_path):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr("pooch.HTTPDownloader", lambda **_: pytest.fail("tried to download"))
