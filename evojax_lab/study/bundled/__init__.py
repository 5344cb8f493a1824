"""The bundled studies. The first line of each file describes it."""

from pathlib import Path


def bundled() -> dict[str, Path]:
    """Return the path of each bundled study's file, by the study's name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
