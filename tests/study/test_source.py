"""The fingerprint of a user's source follows all that the code can reach, and nothing else."""

import importlib
import sys
import textwrap

import pytest

from evojax_lab.usercode.source import read_source

# X stands for the number that is edited.
EDITS = {
    "body": "def f(s): return X * s",
    "global": "LEVEL = X\ndef f(s): return LEVEL * s",
    "default": "def f(s, *, level=(X,)): return level[0] * s",
    "closure": "f = (lambda level: lambda s: level * s)(X)",
    "helper of a helper": "def h(s): return X\ndef g(s): return [h(one) for one in s]\ndef f(s): return g(s)",
    "recursion": "def f(s): return f(s - 1) if s else X",
    "large array": "TABLE = np.zeros(10_000)\nTABLE[5000] = X\ndef f(s): return TABLE[s]",
    "data frame": "import pandas\nTABLE = pandas.DataFrame({'a': [X]})\ndef f(s): return TABLE.a[s]",
    "base class": "class Base:\n    @property\n    def level(self): return X\nclass f(Base): pass",
    "object": "class C(eqx.Module):\n    level: int\n    def __call__(self): return self.level\nf = C(X)",
    "operator": "class C:\n    def __mul__(self, s): return X\nf = C()",
    "inner class": "def f(s):\n    class C:\n        level = X\n    return C.level",
    "jitted": "@jax.jit\ndef f(s): return X * s",
    "derivative": "@jax.custom_jvp\ndef f(s): return s\nf.defjvp(lambda s, t: (s[0], X * t[0]))",
    "cached": "@functools.cache\ndef g(s): return X\nf = functools.partial(g, 1)",
    "library closure": "import optax\nschedule = optax.linear_schedule(X, 0.0, 8)\ndef f(s): return schedule(s)",
    "beside a lock": "import threading\nLOCK = threading.Lock()\ndef f(s):\n    with LOCK: return X",
    "other module": "import source_helper\ndef f(s): return source_helper.g(s)",
    "imported inside": "def f(s):\n    from source_helper import g\n    return g(s)",
}
HEADER = "import functools, jax, equinox as eqx, numpy as np\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def read(text, level, above=""):
        for name, body in {"source_main": HEADER + text, "source_helper": "def g(s): return X"}.items():
            (tmp_path / f"{name}.py").write_text(above + body.replace("X", str(level)) + "\n")
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return read_source(importlib.import_module("source_main").f)

    yield read
    for name in ("source_main", "source_helper"):
        sys.modules.pop(name, None)


def under_another_python(source):
    return source.fingerprint.model_copy(update={"python": "another", "bytecode": ""})


@pytest.mark.parametrize("text", EDITS.values(), ids=EDITS)
def test_an_edit_is_seen_and_comments_and_unrelated_code_are_not(read, text):
    first, edited, commented = read(text, 1), read(text, 22), read(text, 1, "# A comment.\n\nunrelated = object()\n")
    assert first.fingerprint.matches(commented.fingerprint)
    assert first.fingerprint.matches(under_another_python(commented))
    assert not first.fingerprint.matches(edited.fingerprint)
    assert not first.fingerprint.matches(under_another_python(edited))


def test_docstrings_do_not_count_but_are_kept_for_readers(read):
    documented = textwrap.dedent('''
        def f(s):
            """Scale it."""
            return X * s  # by the level
    ''')
    plain, source = read(EDITS["body"], 1), read(documented, 1)
    assert plain.fingerprint == source.fingerprint
    [kept] = source.files.values()
    assert documented.replace("X", "1").strip() in kept


def test_only_what_the_code_uses_is_kept_of_its_file(read):
    script = (
        "TOKEN = 'private'\nBASE = X\nLEVEL: int = BASE + 1\ndef upload(): return TOKEN\ndef f(s): return LEVEL * s"
    )
    assert list(read(script, 1).files.values()) == ["BASE = 1\n\nLEVEL: int = BASE + 1\n\ndef f(s): return LEVEL * s\n"]


def test_code_without_a_file_is_known_only_to_the_same_python():
    source = read_source(eval("lambda s: s", {"__name__": "typed"}))
    assert (source.fingerprint.matches(source.fingerprint), source.files) == (True, {})
    assert not source.fingerprint.matches(under_another_python(source))
