"""Ordinary lives, as the settings of a `task` study by name. Those named for gymnax need it and flax."""

from typing import Any


def _life(kind: str, **sizes: Any) -> dict[str, Any]:
    return {"task.kind": kind if "." in kind else f"{__name__}.{kind}"} | {f"task.{n}": v for n, v in sizes.items()}


def _sized(name: str, kind: str, setting: str, *values: int) -> dict[str, dict[str, Any]]:
    return {f"{name} {value}": _life(kind, **{setting: value}) for value in values}


def _gymnax(*names: str, hidden: int = 8) -> dict[str, dict[str, Any]]:
    return {f"gymnax {name} {hidden}": _life("gymnax_tasks:Gymnax", name=name, hidden=hidden) for name in names}


# The lives by which the choice of form was fitted.
FITTED = {
    **_sized("controller", "networks:Controller", "width", 8, 16, 32, 64, 256),
    **_sized("few-shot", "networks:FewShot", "width", 8, 40, 128),
    **_sized("hebbian", "networks:Hebbian", "width", 8, 32, 128),
    **_sized("median", "networks:Median", "width", 8, 48),
    **_sized("classifier", "networks:Classifier", "width", 16),
    **_sized("rastrigin", "networks:Rastrigin", "genes", 100),
    **_sized("recall", "networks:Recall", "width", 6, 32),
    "sleeper": _life("networks:Sleeper"),
    "faller": _life("networks:Faller"),
    **_sized("grazer", "tables:Grazer", "side", 8, 64),
    **_sized("q-learner", "tables:QLearner", "states", 16, 256),
    **_sized("reader", "tables:Reader", "side", 64),
    **_sized("weather", "tables:Weather", "side", 32),
    "bandit": _life("tables:Bandit"),
    "cart-pole": _life("experiments.cart_pole:CartPole"),
    "hebbian forager": _life("experiments.hebbian_forager:Forager"),
    "culture-games": _life("evojax_lab.papers.culture_games:Games"),
    **_gymnax("CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "BernoulliBandit-misc", "FourRooms-misc"),
    **_gymnax("Catch-bsuite", "DeepSea-bsuite", "Breakout-MinAtar", "PointRobot-misc", "MetaMaze-misc", "Pong-misc"),
    **_gymnax("CartPole-v1", hidden=64),
}
# Lives to which the choice has not been fitted. One that it is then fitted to belongs above.
UNSEEN = {
    **_sized("reinforce", "unseen:Reinforce", "width", 6, 64),
    **_sized("salesman", "unseen:Salesman", "cities", 20),
    **_sized("automaton", "unseen:Automaton", "cells", 49),
    **_sized("growth", "unseen:Growth", "side", 12),
    **_sized("flock", "unseen:Flock", "birds", 10),
    **_sized("replay", "unseen:Replay", "capacity", 64),
    **_sized("reservoir", "unseen:Reservoir", "width", 100),
    "dilemma": _life("unseen:Dilemma"),
    **_gymnax("MountainCarContinuous-v0", "MemoryChain-bsuite", "UmbrellaChain-bsuite", "DiscountingChain-bsuite"),
    **_gymnax("GaussianBandit-misc", "Reacher-misc", "Swimmer-misc", "Freeway-MinAtar", "Asterix-MinAtar"),
}
