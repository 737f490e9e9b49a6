"""Campaign files: finding them, parsing them, and changing a key from the command line."""

import os
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from oplbench.common.errors import UserError, unknown, within

MAX_BYTES = 1 << 18
_BUNDLED = Path(__file__).parent.parent / "campaigns"


class _DatesAreText(SafeConstructor):
    """Nothing in a campaign is a date, but a campaign may well be named after one."""


_DatesAreText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUNDLED.glob("*.yaml"))}


def locate(campaign: str | os.PathLike[str]) -> Path:
    path = Path(campaign).expanduser()
    if os.path.exists(path) and not os.path.isdir(path):  # noqa: PTH110, PTH112 (never raise)
        return path
    if str(campaign) in bundled():
        return bundled()[str(campaign)]
    nearby = [str(other) for other in path.parent.glob("*.y*ml")]
    raise unknown("campaign or file", str(campaign), [*bundled(), *nearby])


def read(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"is larger than {MAX_BYTES:,} bytes, the limit for a campaign")
    keys = parse(content)
    if not isinstance(keys, dict):
        raise UserError("should be a YAML mapping with the keys datasets and algorithms")
    return keys


def parse(text: str | bytes) -> Any:
    """YAML 1.2, in which 1e-3 is a number and a key cannot be given twice."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _DatesAreText
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark
        context = f" ({error.context} from line {error.context_mark.line + 1})" if (
            error.context and error.context_mark
        ) else ""  # fmt: skip
        raise UserError(f"line {mark.line + 1}: {error.problem}{context}") from None
    except RecursionError:
        raise UserError("is nested too deeply") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise UserError(f"is not YAML in UTF-8: {str(error).splitlines()[0]}") from None


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """`key=value` words as a mapping, each value read as YAML."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        with within(f"--set {assignment}"):
            if not equals:
                raise UserError("should read key=value")
            parsed[key.strip()] = parse(value)
    return parsed


def override(node: Any, dotted: str, value: Any) -> Any:
    """A copy with one value set. A step into a list picks the entry of that name."""
    if isinstance(node, list):
        names = [_entry_name(entry) for entry in node]
        # Names may hold dots themselves.
        fitting = [name for name in names if dotted.startswith(f"{name}.")]
        if dotted in names:
            raise UserError(
                f"name a key of the entry, as in {dotted}.epochs, or set the whole list"
            )
        if not fitting:
            raise unknown("entry", dotted.partition(".")[0], names)
        name = max(fitting, key=len)
        at = names.index(name)
        return [*node[:at], override(node[at], dotted[len(name) + 1 :], value), *node[at + 1 :]]
    mapping = {"name": node} if isinstance(node, str) else node or {}
    key, dot, rest = dotted.partition(".")
    if not isinstance(mapping, dict):
        raise UserError(f"holds a single value, so it has no key {key!r}")
    with within(key):
        return {**mapping, key: override(mapping.get(key), rest, value) if dot else value}


def _entry_name(entry: Any) -> str:
    if isinstance(entry, dict):
        entry = entry.get("name") or entry.get("algorithm") or entry.get("adapter")
    return str(entry) if isinstance(entry, str | int | float) else "?"
