"""Reading settings from the command line, where values are written as in a study file."""

import decimal
import math
import re
import tomllib
from collections.abc import Iterable, Sequence
from typing import Any

from evojax_lab.errors import InputError

_RANGE = re.compile(r"[-+\d.\s][-+\d.eE\s]*(:[-+\d.eE\s]*)+")
_MOST_STEPS = 100_000


def value(text: str) -> Any:
    """Read text as a TOML value, or else return the text itself, so that names need no quotes.

    It is more lenient than TOML in two ways: a word such as "True" may be in any letter case, and ".5" needs no 0.
    """
    text = text.strip()
    as_toml = text.lower() if text.isalpha() else text
    as_toml = re.sub(r"^(-?)\.(?=\d)", r"\g<1>0.", as_toml)
    try:
        return tomllib.loads(f"value = {as_toml}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def values(text: str) -> list[Any]:
    """Read a list, with or without its brackets. Its items may be lists themselves, as in "[40, 40], [20]"."""
    inner = re.findall(r"\[([^\[\]]*)\]", text)
    if len(inner) > 1 or re.match(r"\s*\[\s*\[", text):
        return [values(items) for items in inner]
    items = text.strip().removeprefix("[").removesuffix("]").strip().removesuffix(",")
    return [value(item) for item in items.split(",")] if items else []


def given(**texts: str | None) -> dict[str, Any]:
    """Read the value of each of these options that was given, so that the rest keep the library's defaults."""
    return {name: value(text) for name, text in texts.items() if text is not None}


def settings(assignments: Iterable[str] | None, option: str = "--set") -> list[tuple[str, object]]:
    """Read each NAME=VALUE that was given with `option`, and return the names and values in order.

    They stay pairs, so that a name given twice can be refused later. Several values after `--set` are refused here,
    since `--sweep` was probably meant.
    """
    pairs = [_split(option, assignment) for assignment in assignments or ()]
    for name, text in pairs:
        is_enclosed = text.strip().startswith(('"', "'", "["))
        is_several = _RANGE.fullmatch(text) or (len(values(text)) > 1 and not is_enclosed)
        if option == "--set" and is_several and name.lower() not in ("metrics", "start_from"):
            raise InputError(f"--set {name}={text}: that is several values; to run each, use --sweep {name}={text}")
    return [(name, values(text) if _is_list(name, text) else value(text)) for name, text in pairs]


def _is_list(name: str, text: str) -> bool:
    """Return whether a setting's one value is a list: the metrics, or a tuple in brackets."""
    return name.lower() == "metrics" or (text.strip().startswith("[") and text.strip().endswith("]"))


def sweep(assignments: Iterable[str] | None) -> list[tuple[str, Sequence[object]]]:
    """Read each NAME=A,B,... or NAME=FIRST:LAST:STEP of `--sweep`, and return each name with its list of values."""
    pairs = (_split("--sweep", assignment) for assignment in assignments or ())
    return [(name, _steps(name, text) if _RANGE.fullmatch(text) else values(text)) for name, text in pairs]


def _steps(name: str, text: str) -> list[float]:
    """Return the values of FIRST:LAST:STEP, with both ends included. The step is 1 if it is left out.

    They are computed in decimal, so that 0:0.3:0.1 does end at 0.3.
    """
    parts = text.split(":")
    if len(parts) == 2:
        parts.append("1")
    try:
        first, last, step = map(decimal.Decimal, parts)
        count = math.floor((last - first) / step) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not 0 < count <= _MOST_STEPS:
        raise InputError(
            f"--sweep {name}={text}: must be FIRST:LAST:STEP, with 1 to {_MOST_STEPS:,} steps from first to last"
        )
    return [float(first + number * step) for number in range(count)]


def shard(text: str | None) -> tuple[int, int] | None:
    """Read the I/N of `--shard` as two integers, or return None if the option was not given."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match:
        raise InputError(f"--shard {text}: must be I/N, with I from 0 to N - 1")
    return int(match[1]), int(match[2])


def window(text: str | None) -> tuple[Any, Any] | None:
    """Read the FIRST:LAST of `--window` as two values, or return None if the option was not given."""
    if text is None:
        return None
    ends = re.split(r"[:,-]", text)
    if len(ends) != 2:
        raise InputError(f"--window {text}: must be FIRST:LAST")
    return value(ends[0]), value(ends[1])


def rejoined(words: list[str]) -> list[str]:
    """Put back together a list that the shell split at the spaces after its commas."""
    joined: list[str] = []
    for word in words:
        if joined and "=" in joined[-1] and joined[-1].endswith(",") and not word.startswith("--"):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _split(option: str, assignment: str) -> tuple[str, str]:
    """Split NAME=VALUE at its first equals sign. `option` names the flag, for the error if there is none."""
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"{option} {assignment}: must be NAME=VALUE")
    return name.strip(), text
