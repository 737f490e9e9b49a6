"""The errors that reach a user as a message, and the wording that they share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(ValueError):
    """A mistake that the user can mend. The command line prints it and exits with code 2."""


class RayError(RuntimeError):
    """Ray could not start, or stopped in mid-run. The finished trials are in the lake."""


def unknown(kind: str, name: object, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist: it offers the nearest, or lists them all."""
    choices = {choice.lower(): choice for choice in sorted(known)}
    if nearest := get_close_matches(str(name).lower(), choices, n=1):
        hint = f"did you mean {choices[nearest[0]]!r}?"
    elif choices:
        hint = f"choose from {', '.join(choices.values())}"
    else:
        hint = "there are none"
    return UserError(f"unknown {kind} {name!r}; {hint}")


@contextmanager
def within(place: object) -> Iterator[None]:
    """Prefix a `UserError` with the file or field in which it arose."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None
