"""A pretended release of JAX, in which a primitive's parameters have changed."""

import jax
import pytest

from evojax_lab.lanes import reading


class _Changed:
    """A primitive that binds as the real one does, after undoing the change to its parameters."""

    def __init__(self, real, added, renamed):
        self.name, self._real, self._added, self._renamed = real.name, real, added, renamed

    def get_bind_params(self, params):
        old_names = {new: old for old, new in self._renamed.items()}
        return self._real.get_bind_params({old_names.get(k, k): v for k, v in params.items() if k not in self._added})

    def bind(self, *arguments, **params):
        return self._real.bind(*arguments, **params)


@pytest.fixture
def changed_parameters(monkeypatch):
    """Gives `change(primitive, added=, renamed=)`, after which lanes meet that primitive with other parameters."""

    def change(primitive, added=(), renamed=()):
        added, renamed, apply = dict(added), dict(renamed), reading.Reader.apply

        def with_change(reader, equation, inputs):
            if equation.primitive.name == primitive:
                params = {renamed.get(name, name): value for name, value in equation.params.items()} | added
                equation = equation.replace(primitive=_Changed(equation.primitive, added, renamed), params=params)
            return apply(reader, equation, inputs)

        monkeypatch.setattr(reading.Reader, "apply", with_change)
        jax.clear_caches()

    yield change
    jax.clear_caches()
