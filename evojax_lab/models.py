"""The models that a study can name."""

from evojax_lab.bits import Bits
from evojax_lab.evolution import Model
from evojax_lab.forage import Forage
from evojax_lab.task import Task

MODELS: dict[str, type[Model]] = {model.kind: model for model in (Bits, Forage, Task)}
