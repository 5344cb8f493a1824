"""Finding evosax's algorithms by name. evosax is optional, so it is imported only when a study names one."""

from evojax_lab.errors import InputError, unknown

EVOSAX_PREFIX = "evosax:"


def evosax_algorithm(name: str) -> type:
    """Return the class that "evosax:NAME" stands for. NAME is evosax's short name or the class's, in any case."""
    try:
        from evosax.algorithms import algorithms
    except ImportError as error:
        raise InputError(
            f'search.kind = "{name}" needs evosax, which cannot be imported ({error}). '
            'Install it with: pip install "evojax-lab[evosax]"'
        ) from error
    wanted = name.removeprefix(EVOSAX_PREFIX)
    for short_name, algorithm in algorithms.items():
        if wanted.lower() in (short_name.lower(), algorithm.__name__.lower()):
            return algorithm
    raise unknown("search.kind", name, [EVOSAX_PREFIX + short_name for short_name in algorithms])
