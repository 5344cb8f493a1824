"""The error that bad input raises, and the wording that its messages share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or folder that cannot be used. The message names the cause."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a name that is not known. It offers the nearest valid names, or all if none is near.

    >>> str(unknown("setting", "k", ["landscape.k", "landscape.n"]))
    "unknown setting 'k'; did you mean landscape.k?"
    """
    names = list(known)
    same_ending = [candidate for candidate in names if candidate.endswith(f".{name}")]
    nearest = same_ending or difflib.get_close_matches(name, names, n=1)
    if nearest:
        advice = f"did you mean {' or '.join(nearest)}?"
    elif names:
        advice = f"choose from {', '.join(names)}"
    else:
        advice = "there are none"
    return InputError(f"unknown {what} {name!r}; {advice}")
