"""Running the plugin files that a campaign lists."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from oplbench.algorithms.base import ALGORITHMS
from oplbench.common.errors import UserError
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
    try:
        # Not imported: cached bytecode could outlive a quick edit and so belie the source's hash.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        raise UserError(
            f"plugins: {path}{f', line {line}' if line else ''}: {kind}{error}"
        ) from None
