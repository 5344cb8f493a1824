"""Parisi, Nolfi & Cecconi's unrelated task, after its description by Williams & Bounds (1993)."""

from evojax_lab.analysis.claims import Check, Claim, Rule
from evojax_lab.analysis.curves import Chart, Panel
from evojax_lab.analysis.samples import Sample, at, minus
from evojax_lab.papers.paper import Paper
from evojax_lab.papers.williams import END, NO_LEARNING, comparison

_XOR = {"learner.task": "xor", "learner.rate": 0.6}
_RATE_ZERO = {"learner.task": "xor", "learner.rate": 0.0}
_CONTROLS = {"no learning": NO_LEARNING, "rate 0": _RATE_ZERO}
_BIRTH, _DEATH = "xor_error_birth", "xor_error_death"


def _fall(generation: int) -> Sample:
    """Sample how far the XOR error falls from birth to death, in the arm that learns XOR."""
    return minus(at(_BIRTH, generation, _XOR), at(_DEATH, generation, _XOR))


PAPER = Paper(
    title="Learning an unrelated task (Parisi, Nolfi & Cecconi, as Williams & Bounds describe them)",
    studies=["forage-xor"],
    model="forage",
    needs={"learner.task": "xor"},
    claims=[
        Claim(
            "Learning XOR speeds evolution",
            [
                Check(
                    f"fitness_mean at 10: XOR - {name}",
                    at("fitness_mean", 10, _XOR),
                    Rule.ABOVE,
                    at("fitness_mean", 10, arm),
                )
                for name, arm in _CONTROLS.items()
            ],
        ),
        Claim(
            "Animats get better at XOR within a lifetime",
            [Check(f"XOR error at {END}: death - birth", at(_DEATH, END, _XOR), Rule.BELOW, at(_BIRTH, END, _XOR))],
        ),
        Claim(
            "Animats that are better at XOR come to be fitter",
            [Check(f"xor_correlation at {END}", at("xor_correlation", END, _XOR), Rule.BELOW, 0.0)],
        ),
        Claim(
            "Skill at XOR becomes innate",
            [
                Check(f"{_BIRTH} at {END} - at 0", at(_BIRTH, END, _XOR), Rule.BELOW, at(_BIRTH, 0, _XOR)),
                Check(
                    f"{_BIRTH} at {END}: XOR - rate 0", at(_BIRTH, END, _XOR), Rule.BELOW, at(_BIRTH, END, _RATE_ZERO)
                ),
            ],
        ),
        Claim(
            "The ability to learn XOR becomes inherited",
            [
                Check(f"{_DEATH} at {END} - at 0", at(_DEATH, END, _XOR), Rule.BELOW, at(_DEATH, 0, _XOR)),
                Check(f"the error's fall over a lifetime: at {END} - at 0", _fall(END), Rule.ABOVE, _fall(0)),
            ],
        ),
    ],
    charts=[
        Chart(
            "xor-fitness",
            "Foraging with and without learning XOR.",
            comparison({"No learning": NO_LEARNING, "Learning XOR": _XOR, "The XOR output, at rate 0": _RATE_ZERO}),
        ),
        Chart(
            "xor-skill",
            "Skill at XOR. Always answering 0.5 has an error of 0.125.",
            [
                Panel(
                    "XOR error",
                    {
                        "At birth": at(_BIRTH, None, _XOR),
                        "At death": at(_DEATH, None, _XOR),
                        "Rate 0": at(_BIRTH, None, _RATE_ZERO),
                    },
                ),
                Panel(
                    "Correlation of XOR error with fitness",
                    {
                        "Learning XOR": at("xor_correlation", None, _XOR),
                        "Rate 0": at("xor_correlation", None, _RATE_ZERO),
                    },
                ),
            ],
        ),
    ],
    assumptions=[
        "After each move there is one training step on a random XOR pattern, on inputs 1 and 2, with the others 0.",
        "Speed is judged at generation 10, as for the perceptron.",
    ],
)
