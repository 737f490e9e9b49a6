"""Reading data files, and finding or downloading those of the named data sets."""

import bz2
import gzip
import hashlib
import lzma
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pooch

from oplbench.common.errors import UserError

_OPENERS: dict[str, Callable[..., Any]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}


@contextmanager
def open_data(path: Path, mode: str = "rb", encoding: str | None = None) -> Iterator[Any]:
    """Open a file, decompressed as its suffix says. Any failure to read it names the file."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, mode, encoding=encoding) as file:
            yield file
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except UnicodeDecodeError:
        raise UserError(
            f"{path}: not UTF-8 text; save it as UTF-8 or, if it is compressed, "
            f"end its name in {', '.join(_OPENERS)}"
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UserError(f"{path}: cannot be read: {error}") from None


@dataclass(frozen=True)
class PublishedFile:
    dataset: str
    url: str
    sha256: str
    """Of the decompressed content, so that a recompressed copy is as good as the original."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def fetch(self) -> Path:
        """A verified copy: from a folder of `OPLBENCH_DATA`, from the cache, or downloaded."""
        cache = Path(pooch.os_cache("oplbench"))
        listed = os.environ.get("OPLBENCH_DATA", "").split(os.pathsep)
        for folder in [*(Path(entry).expanduser() for entry in listed if entry), cache]:
            path = folder / self.dataset / self.name
            if path.exists():
                if not self._matches(path):
                    raise UserError(
                        f"{path}: its checksum is not that of the published {self.dataset} data; "
                        f"delete it, or replace it with {self.url}"
                    )
                return path
        return self._download(cache / self.dataset)

    def _matches(self, path: Path) -> bool:
        with open_data(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256

    def _download(self, folder: Path) -> Path:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Only a whole, verified file reaches the cache.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                download = Path(scratch, self.name)
                pooch.HTTPDownloader(timeout=30)(self.url, str(download), None)
                if not self._matches(download):
                    raise UserError("its checksum is not the published one")
                return download.replace(folder / self.name)
        except (OSError, UserError) as error:
            raise UserError(
                f"cannot download {self.url} ({error}); save it as {self.dataset}/{self.name} "
                "in a folder listed in OPLBENCH_DATA"
            ) from None
