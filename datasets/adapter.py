"""The plugin interface for data sets."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeVar

from pydantic import PrivateAttr

from oplbench.common.editions import FIRST_DEFAULTS
from oplbench.common.plugins.registry import Registry
from oplbench.common.validation import Section
from oplbench.datasets.files.options import SpellingOptions
from oplbench.datasets.labelled import LabelledData
from oplbench.datasets.logged import GivenColumn, LoggedData


class Adapter(Section):
    """Reads a data set. Its pydantic fields are the options that a campaign gives it."""

    name: ClassVar[str]
    citation: ClassVar[str] = ""
    bibtex: ClassVar[str] = ""

    @abstractmethod
    def load(self) -> LabelledData | LoggedData:
        """Read the data. Raise `UserError` for a file that the user has to mend."""

    def _under_defaults(self, edition: int) -> Self:
        """The adapter as a campaign with this edition of the defaults uses it."""
        return self

    def _also_reading(self, columns: Sequence[GivenColumn]) -> Self:
        """The adapter whose `LoggedData.given` has these, if its logs have columns at all."""
        return self

    def _rows_for_policies(self) -> tuple[Any, SpellingOptions] | None:
        """Its log's rows as an exported policy reads them, if it can give them."""
        return None


class EditionAware(Adapter):
    """A built-in that reads more for a campaign with later defaults than it does on its own."""

    _edition: int | None = PrivateAttr(default=None)

    def _under_defaults(self, edition: int) -> Self:
        adapter = self.model_copy()
        adapter._edition = edition
        return adapter

    @property
    def _has_later_defaults(self) -> bool:
        return self._edition is not None and self._edition > FIRST_DEFAULTS


# Trials are keyed by the values that an adapter gives, whichever code read them.
ADAPTERS = Registry[Adapter](
    "data set or adapter", Adapter, "register_adapter", keyed_by_code=False
)

A = TypeVar("A", bound=Adapter)


def register_adapter(adapter: type[A]) -> type[A]:
    """Class decorator that makes an adapter available to campaigns under its `name`."""
    ADAPTERS.add(adapter)
    return adapter
