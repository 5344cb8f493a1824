"""Reading settings from the command line, where values are written as in a study file."""

import decimal
import math
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from evojax_lab.errors import InputError

_RANGE = re.compile(r"[-+\d.\s][-+\d.eE\s]*(:[-+\d.eE\s]*)+")
_MOST_STEPS = 100_000


def value(text: str) -> Any:
    """A TOML value, or else the text itself, so that names need no quotes."""
    text = text.strip()
    try:
        return tomllib.loads(
            "value = " + re.sub(r"^(-?)\.(?=\d)", r"\g<1>0.", text.lower() if text.isalpha() else text)
        )["value"]
    except tomllib.TOMLDecodeError:
        return text


def values(text: str) -> list[Any]:
    """A list, with or without its brackets. Its items may be lists themselves, as in "[40, 40], [20]"."""
    if len(inner := re.findall(r"\[([^\[\]]*)\]", text)) > 1 or re.match(r"\s*\[\s*\[", text):
        return [values(items) for items in inner]
    items = text.strip().removeprefix("[").removesuffix("]").strip().removesuffix(",")
    return [value(item) for item in items.split(",")] if items else []


def settings(assignments: Iterable[str] | None, option: str = "--set") -> list[tuple[str, Any]]:
    pairs = [_split(option, assignment) for assignment in assignments or ()]
    for name, text in pairs:
        lists = _RANGE.fullmatch(text) or (len(values(text)) > 1 and not text.strip().startswith(('"', "'", "[")))
        if option == "--set" and lists and name.lower() not in ("metrics", "start_from"):
            raise InputError(f"--set {name}={text}: that is several values; to run each, use --sweep {name}={text}")
    return [(name, values(text) if _is_list(name, text) else value(text)) for name, text in pairs]


def _is_list(name: str, text: str) -> bool:
    """Return whether a setting's one value is a list: the metrics, or a tuple in brackets."""
    return name.lower() == "metrics" or (text.strip().startswith("[") and text.strip().endswith("]"))


def sweep(assignments: Iterable[str] | None) -> list[tuple[str, Any]]:
    pairs = (_split("--sweep", assignment) for assignment in assignments or ())
    return [(name, _steps(name, text) if _RANGE.fullmatch(text) else values(text)) for name, text in pairs]


def _steps(name: str, text: str) -> list[Any]:
    """FIRST:LAST:STEP, with both ends included. Decimals add up exactly."""
    try:
        first, last, step = map(decimal.Decimal, [*text.split(":"), "1"][: 3 + (text.count(":") > 2)])
        count = math.floor((last - first) / step) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not 0 < count <= _MOST_STEPS:
        raise InputError(
            f"--sweep {name}={text}: must be FIRST:LAST:STEP, with 1 to {_MOST_STEPS:,} steps from first to last"
        )
    return [float(first + number * step) for number in range(count)]


def shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)):
        raise InputError(f"--shard {text}: must be I/N, with I from 0 to N - 1")
    return int(match[1]), int(match[2])


def window(text: str | None) -> tuple[Any, Any] | None:
    if text is None:
        return None
    if len(ends := re.split(r"[:,-]", text)) != 2:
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
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"{option} {assignment}: must be NAME=VALUE")
    return name.strip(), text
