"""The kernel that a run asks for. Each device then chooses within that, for each group that it is given."""

import jax

from evojax_lab.evolution import Model
from evojax_lab.evolution.laned import placed


def kernel_asked(given: str, stored: str | None) -> str:
    """A folder that was begun on the portable kernel keeps to it, unless the other is forced."""
    return "portable" if given == "auto" and stored == "portable" else given


def check_on_own_device(model: Model) -> None:
    """Raise an `InputError` if the model's forced kernel cannot run beside this process."""
    placed(model, jax.local_devices()[0])
