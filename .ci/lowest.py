"""Print each dependency at its lower bound, for pip."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
print(*(need.replace(">=", "==") for need in (*project["dependencies"], *project["optional-dependencies"]["dask"])))
