"""Running the plugin files that a campaign lists."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType

from oplbench.algorithms.base import ALGORITHMS, is_built_in
from oplbench.common.errors import UserError, within
from oplbench.common.hashing import digest
from oplbench.datasets.adapter import ADAPTERS

MODULE_PREFIX = "oplbench_plugin_"


@contextmanager
def loaded(paths: Sequence[Path]) -> Iterator[None]:
    """Register what the files define, for this campaign alone."""
    with ALGORITHMS.scope(), ADAPTERS.scope():
        for path in paths:
            _run(path.resolve())
        yield


def _run(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"plugins: {path}: no such file")
    module = ModuleType(MODULE_PREFIX + digest(str(path)))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with within("plugins"), _blaming(str(path)):
        # Not imported: cached bytecode could outlive a quick edit and so belie the source's hash.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))


def running(plugin: type) -> AbstractContextManager[None]:
    """Report an exception in a user's class as that user's mistake, with its file and line."""
    file = getattr(sys.modules.get(plugin.__module__), "__file__", None)
    return nullcontext() if is_built_in(plugin) else _blaming(file or plugin.__name__)


@contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == file]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        raise UserError(f"{file}{f', line {line}' if line else ''}: {kind}{error}") from None
