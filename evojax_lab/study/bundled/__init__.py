"""The bundled studies. The first line of each file describes it."""

from pathlib import Path


def bundled() -> dict[str, Path]:
    """Each bundled study's file, by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
