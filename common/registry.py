"""Plugins by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from oplbench.common.errors import UserError, unknown

T = TypeVar("T")


class Registry(Generic[T]):
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._plugins: dict[str, type[T]] = {}

    def add(self, name: str, plugin: type[T]) -> None:
        """Register a plugin. A module that is run again replaces what it registered before."""
        holder = self._plugins.get(name, plugin)
        if (holder.__module__, holder.__qualname__) != (plugin.__module__, plugin.__qualname__):
            raise UserError(
                f"the {self.kind} name {name!r} is taken by {holder.__qualname__}; choose another"
            )
        self._plugins[name] = plugin

    def __getitem__(self, name: str) -> type[T]:
        if name not in self._plugins:
            raise unknown(self.kind, name, self._plugins)
        return self._plugins[name]

    def all(self) -> dict[str, type[T]]:
        return dict(sorted(self._plugins.items()))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget on leaving whatever was registered inside."""
        before = dict(self._plugins)
        try:
            yield
        finally:
            self._plugins = before
