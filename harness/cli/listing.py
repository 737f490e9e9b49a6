"""The catalogue as `oplbench list` prints it, and the wording that the docs' page shares."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import Any

import pandas as pd

from oplbench.algorithms.gradient import GradientAlgorithm
from oplbench.analysis.render.text import aligned_text
from oplbench.common.errors import unknown
from oplbench.common.privileges import PRIVILEGES
from oplbench.harness.testing.kinds import KINDS

Entry = Mapping[Hashable, Any]


def catalogue_text(entries: pd.DataFrame, name: str | None) -> str:
    if name is not None:
        if name not in set(entries["name"]):
            raise unknown("name", name, entries["name"])
        return "\n\n".join(map(_in_full, entries[entries["name"] == name].to_dict("records")))
    methods = of_kind(entries, "algorithm")
    others = {
        kind.heading: _labelled(
            [(x["name"], x["summary"] + _options(x)) for x in of_kind(entries, word)]
        )
        for word, kind in KINDS.items()
        if word != "algorithm"
    }
    campaigns = [(x["name"], x["summary"]) for x in of_kind(entries, "campaign")]
    sections = {
        "Methods": "\n\n".join(_in_brief(entry, methods) for entry in methods),
        "Shared settings": _settings_table(shared_settings()),
        **others,
        "Bundled campaigns": _labelled(campaigns),
    }
    parts = [f"{title}\n\n{_indented(text)}" for title, text in sections.items()]
    return "\n\n".join([*parts, "`oplbench list NAME` shows one of them in full."])


def of_kind(entries: pd.DataFrame, kind: str) -> list[dict[Hashable, Any]]:
    return entries[entries["kind"] == kind].to_dict("records")


@cache
def shared_settings() -> dict[str, str]:
    return {name: str(setting) for name, setting in GradientAlgorithm.settings().items()}


def brief_settings(entry: Entry, methods: Sequence[Entry]) -> tuple[str | None, dict[str, str]]:
    """The method whose settings it has too, or "shared", and what it adds to those."""
    own, shared = _own_settings(entry), _has_shared_settings(entry)
    base, common = "shared" if shared else None, dict[str, str]()
    for other in methods:
        theirs = _own_settings(other)
        simpler = (len(theirs), other["name"]) < (len(own), entry["name"])
        fits = theirs.items() <= own.items() and _has_shared_settings(other) == shared
        if simpler and fits and len(theirs) > max(len(common), 1):
            base, common = other["name"], theirs
    return base, {name: text for name, text in own.items() if name not in common}


def _has_shared_settings(entry: Entry) -> bool:
    return bool(entry["settings"].keys() >= shared_settings().keys())


def _own_settings(entry: Entry) -> dict[str, str]:
    """Each on one line, without what the shared settings say already."""
    shared, own = shared_settings() if _has_shared_settings(entry) else {}, {}
    for name, text in entry["settings"].items():
        lines, usual = text.splitlines(), shared.get(name, "").splitlines()
        if lines != usual:
            own[name] = "; ".join(lines[len(usual) :] if lines[: len(usual)] == usual else lines)
    return own


def logs_taken(entry: Entry) -> str:
    refused = " or ".join(f"{trait} ({reason})" for trait, reason in entry["declines"].items())
    needs = [
        f"{'uses' if by_default else 'some settings use'} {PRIVILEGES[privilege].what}"
        for privilege, by_default in entry["uses"].items()
    ]
    if {"classes", "label sets"} <= entry["declines"].keys():
        return "; ".join([f"no labelled data ({entry['declines']['classes']})", *needs])
    return "; ".join([f"any but {refused}" if refused else "any", *needs])


def _in_brief(entry: Entry, methods: Sequence[Entry]) -> str:
    base, own = brief_settings(entry, methods)
    inherited = {None: [], "shared": ["the shared ones"]}.get(base, [f"those of {base}"])
    settings = [*inherited, *(f"{name}: {text}" for name, text in own.items())] or ["none"]
    facts = _facts(entry) + [("" if i else "settings", text) for i, text in enumerate(settings)]
    return f"{entry['name']}  {entry['summary']}\n{_indented(_labelled(facts))}"


def _in_full(entry: Entry) -> str:
    head = f"{entry['name']}: {entry['summary']}\n{_labelled(_facts(entry))}".strip()
    return f"{head}\n\n{_settings_table(entry['settings'])}" if entry["settings"] else head


def _facts(entry: Entry) -> list[tuple[str, str]]:
    facts = {
        "citation": entry["citation"],
        "from": entry["origin"] != "built-in" and entry["origin"],
        "logs": entry["kind"] == "algorithm" and logs_taken(entry),
    }
    return [(label, text) for label, text in facts.items() if text]


def _options(entry: Entry) -> str:
    return f" Options: {', '.join(entry['settings'])}." if entry["settings"] else ""


def _settings_table(settings: Mapping[str, str]) -> str:
    rows = [
        ["" if number else setting, line]
        for setting, text in settings.items()
        for number, line in enumerate(text.splitlines())
    ]
    return aligned_text([["setting", "default"], *rows])


def _labelled(facts: list[tuple[str, str]]) -> str:
    width = max([len("settings"), *(len(label) for label, _ in facts)])
    return "\n".join(f"{label:{width}}  {text}" for label, text in facts)


def _indented(text: str) -> str:
    return "\n".join(f"  {line}".rstrip() for line in text.splitlines())
