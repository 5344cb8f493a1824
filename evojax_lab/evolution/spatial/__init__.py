"""The population structures with several pools: islands with migration, and a lattice."""

from typing import Any

from evojax_lab.evolution.spatial.islands import Islands
from evojax_lab.evolution.spatial.lattice import Lattice
from evojax_lab.evolution.structure import Mixed
from evojax_lab.settings.slots import slot

__all__ = ["Islands", "Lattice", "structure_slot"]


def structure_slot() -> Any:
    """Declare a model's field `structure`, which is mixed by default."""
    return slot(Mixed, Islands, Lattice, status="our control", meaning="Who can breed with whom", before="mixed")
