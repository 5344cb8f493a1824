"""A function's argument is accepted, converted and refused exactly as a setting of the same range is."""

import enum

import numpy as np
import pytest

from evojax_lab.errors import InputError
from evojax_lab.settings.declarations import Setting, one_of, whole_number

Level = enum.IntEnum("Level", ["LOW"])
NUMBERS = [0, 1, 1000, 1001, 10**30, 1e3, 2.5, np.nan, np.inf, np.int8(3), np.float32(4), np.array(5), Level.LOW]
TEXTS = ["3", "bits", "BITS", "bit", " bits", "", np.str_("Task")]
OTHERS = [None, True, np.True_, [3], (3,), np.array([3]), b"bits"]


def outcome(check, *arguments):
    try:
        value = check(*arguments)
    except InputError as error:
        return str(error)
    return type(value), value


@pytest.mark.parametrize("value", NUMBERS + TEXTS + OTHERS, ids=repr)
def test_plain_checks_agree_with_settings(value):
    count = Setting(int, None, "assumed", "", 1, 1000)
    assert outcome(whole_number, "n", value, 1, 1000) == outcome(count.check, "n", value)
    choice = Setting(str, "bits", "assumed", "", choices=("bits", "task"))
    assert outcome(one_of, "model", value, choice.choices) == outcome(choice.check, "model", value)
