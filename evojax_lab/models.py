"""The built-in models, by the name that a study gives as its `model`."""

from evojax_lab.bits import Bits
from evojax_lab.evolution import Model
from evojax_lab.forage import Forage
from evojax_lab.task import Task

MODELS: dict[str, type[Model]] = {model.kind: model for model in (Bits, Forage, Task)}
