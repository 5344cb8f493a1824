"""Write docs/settings.md from the models' declared settings and metrics. A test checks that the page is current."""

from collections.abc import Iterator
from pathlib import Path

from evojax_lab.models import MODELS
from evojax_lab.settings.declarations import spell

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings and metrics

A setting has one name: in Python, in a study file, after `--set` and `--sweep`, and as a dimension of results. Its
default is **stated** by the model's paper, **inferred** from the paper's results, or **assumed**. **Our control**
marks what neither paper tries, and is off by default. Numbers that are not
whole are traced, so a new value does not recompile, [with a few exceptions](scaling.md#compilations).
[models.md](models.md) says what each does in full.

`python docs/write_settings.py` writes this page from the code."""


def lines() -> Iterator[str]:
    """Yield the page's Markdown: the introduction, and for each model a table of settings and one of metrics."""
    yield INTRODUCTION
    for name, model in MODELS.items():
        yield f"\n## `{name}`\n\n| Setting | Default | Status | Allowed | Meaning |\n|---|---|---|---|---|"
        for dotted, setting in model.declared().items():
            default = "unset" if setting.default is None else f"`{spell(setting.default)}`"
            yield f"| `{dotted}` | {default} | {setting.status} | {setting.allowed} | {setting.meaning} |"
        yield "\n| Metric | Recorded | Further dimension | Meaning |\n|---|---|---|---|"
        for title, metric in model.known_metrics.items():
            recorded = "by default" if metric.default else "if listed"
            yield f"| `{title}` | {recorded} | {', '.join(metric.dims)} | {metric.meaning} |"


def page() -> str:
    """Return the text that settings.md should have."""
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
