import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real():
    """Finds a real file or folder in OPLBENCH_DATA, or skips: no test downloads anything."""
    listed = [entry for entry in os.environ.get("OPLBENCH_DATA", "").split(os.pathsep) if entry]

    def find(name):
        for folder in [*listed, "/usr/share/datasets"]:
            if (path := Path(folder, name).expanduser()).exists():
                return path
        return pytest.skip(f"needs {name} in OPLBENCH_DATA")

    return find


@pytest.fixture
def no_downloads(monkeypatch, tmp_path):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr("pooch.HTTPDownloader", lambda **_: pytest.fail("tried to download"))
