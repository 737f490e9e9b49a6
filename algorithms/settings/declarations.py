"""A method's settings: type, default and search range, declared once as class attributes."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from operator import methodcaller
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Self, TypeVar, overload

from pydantic import BeforeValidator, Field, TypeAdapter
from torch import Tensor

from oplbench.common.errors import unknown
from oplbench.common.plugins.live_hash import KeyedElsewhere
from oplbench.common.plugins.registry import Registry
from oplbench.common.text import as_typed
from oplbench.common.validation import Number, Whole, explained

if TYPE_CHECKING:
    from oplbench.algorithms.gradient import GradientAlgorithm

T = TypeVar("T")
_UNCHANGED: Any = object()


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool
    integer: bool

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    @property
    def size(self) -> int | None:
        return int(self.high - self.low) + 1 if self.integer else None

    def at(self, share: float) -> float:
        """The value that lies this share of the way through it, on its own scale."""
        low, high = (self.low - 0.5, self.high + 0.5) if self.integer else (self.low, self.high)
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return min(max(round(value) if self.integer else value, self.low), self.high)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}{', log' if self.log else ''}"


Domain = Range | tuple[Any, ...]
"""Where the search looks: a range of numbers, or a tuple of options."""


class Resembling(str):
    """A value that takes the defaults and ranges which are declared for another one."""

    like: str


class Setting(KeyedElsewhere, Generic[T]):
    """One setting. On an instance of the method, the attribute is the trial's value."""

    packed: ClassVar[bool] = False
    """Whether the members of one pack may differ in it."""
    takes_numbers: ClassVar[bool] = True
    """Whether a campaign may give it a range."""
    is_added = False
    neutral: Any = None
    """Of an added setting, the value that stays out of every key."""
    _fallback: "Setting[Any] | None" = None
    """Takes its place where it would refuse what a campaign gives."""
    _made: "tuple[Setting[Any], Callable[[Any], Any]] | None" = None
    """The declaration that it was derived from, and how."""

    def __init__(self, default: Any, accepted: Any, search: Any = None) -> None:
        self._accepted = accepted
        self._variants: list[tuple[dict[str, Any], Self]] = []
        self.conditions: dict[str, Any] = {}
        self.resolve: Callable[[Any], Any] | None = None
        """Turns a name into the value that a trial's settings hold."""
        self._set(default, search)

    def _set(self, default: Any, search: Any) -> None:
        self.default = self.parse(default)
        self._search = search
        self.domain = self._domain(search) if search else None
        if self.domain and (self.default is None or self.default not in self.domain):
            raise ValueError(f"the default {default} lies outside the search range {search}")

    def _domain(self, search: Any) -> Domain:
        raise NotImplementedError

    def parse(self, value: Any) -> Any:
        """The canonical form of a value that a user gave, or a `UserError`."""
        with explained():
            return TypeAdapter(self._accepted).validate_python(value)

    def when(
        self, *, default: Any = _UNCHANGED, search: Any = _UNCHANGED, **conditions: Any
    ) -> Self:
        """Use another default or range where the conditions hold. The last match wins.

        A condition names a fixed setting declared earlier, `space` ("categorical" or
        "multi-label"), `sparse`, `images`, `real_log` or `large_log`, and
        gives one value or a tuple of
        alternatives.
        """
        variant, extended = copy(self), copy(self)
        variant._set(
            self.default if default is _UNCHANGED else default,
            self._search if search is _UNCHANGED else search,
        )
        extended._variants = [*self._variants, (conditions, variant)]
        extended._made = self, methodcaller("when", default=default, search=search, **conditions)
        return extended

    def only_when(self, **conditions: Any) -> Self:
        """Exist only where the conditions hold. Giving the setting elsewhere is an error."""
        limited = copy(self)
        limited.conditions = conditions
        limited._made = self, methodcaller("only_when", **conditions)
        return limited

    def _rebased(self, origin: object, other: "Setting[Any]") -> "Setting[Any]":
        """What it would be if it had been derived from `other`, and not from `origin`."""
        if self is origin:
            return other
        if self._made is None:
            return self
        parent, derive = self._made
        rebased = parent._rebased(origin, other)
        return self if rebased is parent else derive(rebased)

    def added(self) -> Self:
        """As a newcomer among settings that plugins inherit. Its default has to change nothing.

        That value is left out of a trial's settings, so that trials keep their keys. No value
        becomes an attribute of the method, which may have its own of that name.
        """
        marked = copy(self)
        marked.is_added, marked.neutral = True, self.default
        return marked

    @property
    def is_dormant(self) -> bool:
        """Whether it is neutral, whatever the conditions, unless a campaign gives it."""
        return self.is_added and not self._variants

    @property
    def depends_on(self) -> set[str]:
        return {*self.conditions, *(name for when, _ in self._variants for name in when)}

    def tested(self, name: str) -> list[Any]:
        """The values of another setting that its conditions name."""
        conditions = [self.conditions, *(when for when, _ in self._variants)]
        return [value for own in conditions if name in own for value in _alternatives(own[name])]

    def under(self, facts: Mapping[str, Any]) -> Self | None:
        """The declaration that applies, given the fixed settings and the kind of log."""

        def hold(conditions: dict[str, Any], facts: Mapping[str, Any]) -> bool:
            return all(
                name in facts and facts[name] in _alternatives(wanted)
                for name, wanted in conditions.items()
            )

        if not hold(self.conditions, facts):
            return None
        alike = {name: x.like if isinstance(x, Resembling) else x for name, x in facts.items()}
        fitting = (x for when, x in self._variants[::-1] if hold(when, facts) or hold(when, alike))
        variant: Self = next(fitting, self)
        return variant

    def __str__(self) -> str:
        """The default and the range, then a line for each variant."""
        only = f", only with {describe(self.conditions)}" if self.conditions else ""
        lines = [self._summary() + only]
        for when, other in self._variants:
            if when:
                lines.append(f"{other._summary()} with {describe(when)}")
            else:  # It always holds, so nothing before it applies.
                lines = [other._summary() + only]
        return "\n".join(lines)

    def _summary(self) -> str:
        return as_typed(self.default) + (f" (search {self.domain})" if self.domain else "")

    if TYPE_CHECKING:

        @overload
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(self, instance: object, owner: type) -> T: ...
        def __get__(self, instance: object, owner: type) -> Any: ...


def describe(conditions: Mapping[str, Any]) -> str:
    return " and ".join(
        f"{name}: {' or '.join(map(as_typed, _alternatives(wanted)))}"
        for name, wanted in conditions.items()
    )


def _alternatives(wanted: Any) -> tuple[Any, ...]:
    return wanted if isinstance(wanted, tuple) else (wanted,)


class _Numeric(Setting[T]):
    _type: ClassVar[Any]

    def __init__(
        self,
        default: float | None,
        *,
        search: tuple[float, float] | None = None,
        log: bool = False,
        above: float | None = None,
        at_least: float | None = None,
        at_most: float | None = None,
        optional: bool = False,
    ) -> None:
        self._log = log
        accepted = Annotated[self._type, Field(gt=above, ge=at_least, le=at_most)]  # type: ignore[name-defined]
        super().__init__(default, accepted | None if optional else accepted, search)

    def _domain(self, search: tuple[float, float] | Range) -> Range:
        if isinstance(search, Range):
            return search
        low, high = map(self.parse, search)
        if low >= high or (self._log and low <= 0):
            raise ValueError(f"the search range {search} should rise, and be positive if log")
        return Range(low, high, self._log, integer=isinstance(low, int))


class Float(_Numeric[Any]):
    """A real number. In a pack it is a tensor with one value for each member."""

    packed = True
    _type = Number

    if TYPE_CHECKING:

        @overload  # type: ignore[override]
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(self, instance: "GradientAlgorithm", owner: type) -> Tensor: ...
        @overload
        def __get__(self, instance: object, owner: type) -> Any: ...
        def __get__(self, instance: object, owner: type) -> Any: ...


class Int(_Numeric[int]):
    """A whole number. Trials that differ in it train in different packs."""

    _type = Whole


class Copies(Int):
    """How many copies of its policy each trial trains. Packs are sized for them all."""


class Text(Setting[str | None]):
    """A name, such as a column's. A number is taken as it is written."""

    takes_numbers = False

    def __init__(self) -> None:
        as_text = BeforeValidator(lambda x: str(x) if isinstance(x, int | float | PathLike) else x)
        super().__init__(None, Annotated[str | None, as_text])


class Choice(Setting[str]):
    """One of several words. With `search`, the search tries them all."""

    takes_numbers = False

    def __init__(
        self, default: str, options: Sequence[str] | Registry[Any], *, search: bool = False
    ) -> None:
        """A registry also admits the names that are registered later."""
        self._registry = options if isinstance(options, Registry) else None
        self.options = tuple(options.built_in() if isinstance(options, Registry) else options)
        super().__init__(default, str, search)

    def parse(self, value: Any) -> Any:
        if self._registry:
            if not isinstance(value, Resembling):
                self._registry[super().parse(value)]  # raises for an unknown name
        elif value not in self.options:
            raise unknown("value", super().parse(value), self.options)
        return value

    def _domain(self, search: bool) -> Domain:
        return self.options

    def _summary(self) -> str:
        others = [option for option in self.options if option != self.default]
        return str(self.default) + (f" (or {', '.join(others)})" if others else "")


class Flag(Setting[bool]):
    """True or false. With `search`, the search tries both."""

    takes_numbers = False

    def __init__(self, default: bool, *, search: bool = False) -> None:
        super().__init__(default, bool, search)

    def _domain(self, search: bool) -> Domain:
        return (False, True)


class Widths(Setting[list[int]]):
    """The sizes of hidden layers. A lone number is one layer."""

    takes_numbers = False

    def __init__(self, default: list[int]) -> None:
        accepted = Annotated[
            list[Annotated[Whole, Field(ge=1, le=65_536)]],
            Field(min_length=1, max_length=64),
            BeforeValidator(lambda given: [given] if isinstance(given, int) else given),
        ]
        super().__init__(default, accepted)
