"""A benchmark as a table, JSON and a plot."""

import json
import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from evojax_lab.analysis.layout import facet_grid
from evojax_lab.bench.measure import Record, Row
from evojax_lab.sweep.devices import in_bytes


def table(record: Record) -> tuple[list[str], list[list[str]]]:
    """Return a benchmark's header and rows, as text for the terminal."""
    header = ["workload", "kernel", "batch", "million per second", "start, ms", "compile, s", "peak memory"]
    rows = [
        [
            row.workload,
            row.kernel,
            str(row.batch),
            f"{row.per_second / 1e6:,.1f} {row.unit}",
            f"{row.start_seconds * 1e3:.2f}",
            f"{row.compile_seconds:.1f}",
            in_bytes(row.peak_bytes),
        ]
        for row in record.rows
    ]
    return header, rows


def save(record: Record, folder: Path) -> tuple[Path, Path]:
    """Write `bench.json` and `bench.png` into a folder, and return their paths. Each unit of work gets a plot."""
    folder.mkdir(parents=True, exist_ok=True)
    data, picture = folder / "bench.json", folder / "bench.png"
    data.write_text(json.dumps(record.facts | {"rows": [row._asdict() for row in record.rows]}, indent=2) + "\n")
    units = list(dict.fromkeys(row.unit for row in record.rows)) or [""]
    figure, grid = facet_grid(len(units), 1)
    figure.set_figheight(5)
    figure.suptitle(f"{record.facts['device']}, JAX {record.facts['jax']}")
    for unit, [plot] in zip(units, grid, strict=True):
        _plot_throughput(plot, [row for row in record.rows if row.unit == unit], unit)
    figure.savefig(picture, dpi=140)
    return data, picture


def _plot_throughput(plot: Axes, rows: list[Row], unit: str) -> None:
    """Draw throughput against batch size on logarithmic axes, with a line for each workload."""
    for name in dict.fromkeys(row.workload for row in rows):
        line = [row for row in rows if row.workload == name]
        plot.loglog([row.batch for row in line], [row.per_second / 1e6 for row in line], "o-", label=name)
    batches = sorted({row.batch for row in rows})
    plot.set_xticks(batches, map(str, batches))
    plot.xaxis.set_minor_locator(NullLocator())
    # Whole decades, or a few percent of noise would fill the plot.
    low, high = map(math.log10, plot.get_ylim())
    plot.set_ylim(10 ** math.floor(low), 10 ** math.ceil(high))
    plot.yaxis.set_major_formatter("{x:,g}")
    plot.yaxis.set_minor_formatter("")
    plot.set(xlabel="Replicates in a batch", ylabel=f"Million {unit} per second")
    plot.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, frameon=False, fontsize=8)
