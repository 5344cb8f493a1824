"""A JAX engine for studying how lifetime learning and evolution interact.

Use it as `import evojax_lab as lab`. `lab.run` runs a study and gives a dataset, which `lab.summary`, `lab.compare` and
`lab.plot` read. `lab.bits`, `lab.forage` and `lab.task` hold the three models, and `lab.evolution` the parts that they
share. `lab.protocols` describes the code that a user can add.
"""

import importlib
from typing import TYPE_CHECKING, Any

from evojax_lab.version import VERSION

if TYPE_CHECKING:
    from evojax_lab import bits as bits
    from evojax_lab import evolution as evolution
    from evojax_lab import forage as forage
    from evojax_lab import protocols as protocols
    from evojax_lab import task as task
    from evojax_lab.analysis.comparison import compare as compare
    from evojax_lab.analysis.comparison import summary as summary
    from evojax_lab.analysis.heat_maps import heat_map as heat_map
    from evojax_lab.analysis.heat_maps import verdict_map as verdict_map
    from evojax_lab.analysis.statistics import mean_interval as mean_interval
    from evojax_lab.analysis.sweep_plots import plot as plot
    from evojax_lab.errors import InputError as InputError
    from evojax_lab.evolution.streams import init_key as init_key
    from evojax_lab.evolution.streams import step_key as step_key
    from evojax_lab.papers import judge as judge
    from evojax_lab.papers.reporting import report as report
    from evojax_lab.papers.reproduction import reproduce as reproduce
    from evojax_lab.replays.drawing import draw_life as draw_life
    from evojax_lab.replays.lifetimes import replay as replay
    from evojax_lab.replays.lifetimes import replay_policy as replay_policy
    from evojax_lab.retests.champions import champion as champion
    from evojax_lab.retests.retesting import retest as retest
    from evojax_lab.store.results import final_population as final_population
    from evojax_lab.store.results import final_state as final_state
    from evojax_lab.store.results import open_results as open_results
    from evojax_lab.study.checking import check_model as check_model
    from evojax_lab.study.checking import check_part as check_part
    from evojax_lab.study.files import load as load
    from evojax_lab.study.study import Study as Study
    from evojax_lab.sweep.runner import run as run
    from evojax_lab.task.agent import Outcome as Outcome

__version__ = VERSION

# The module that defines each public name. It is imported on first use, so that the command line starts without JAX.
_HOMES = {
    "InputError": "errors",
    "Outcome": "task.agent",
    "Study": "study.study",
    "champion": "retests.champions",
    "check_model": "study.checking",
    "check_part": "study.checking",
    "compare": "analysis.comparison",
    "draw_life": "replays.drawing",
    "final_population": "store.results",
    "final_state": "store.results",
    "heat_map": "analysis.heat_maps",
    "init_key": "evolution.streams",
    "judge": "papers",
    "load": "study.files",
    "mean_interval": "analysis.statistics",
    "open_results": "store.results",
    "plot": "analysis.sweep_plots",
    "replay": "replays.lifetimes",
    "replay_policy": "replays.lifetimes",
    "report": "papers.reporting",
    "reproduce": "papers.reproduction",
    "retest": "retests.retesting",
    "run": "sweep.runner",
    "step_key": "evolution.streams",
    "summary": "analysis.comparison",
    "verdict_map": "analysis.heat_maps",
}
_SUBMODULES = ("bits", "evolution", "forage", "protocols", "task")
__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used."""
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
