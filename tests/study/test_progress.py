"""What a run shows while it works, in a log, a terminal and a notebook."""

import base64
import re
import threading

import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab import progress
from evojax_lab.progress import COMPILING, Bar, Reporter, fitness_in_words
from evojax_lab.sweep import pools
from tests.support import ROOT, SMALL_BITS


def test_the_time_left_leaves_out_the_time_spent_compiling():
    now = [0.0]
    bar = Bar(100, clock=lambda: now[0])

    def after(seconds, amount, detail=""):
        now[0] += seconds
        bar.advance(amount, detail)
        return str(bar)

    bar.wait(COMPILING)
    assert str(bar) == "Compiling... 0% after 0:00:00"
    assert after(60, 10, "fitness 1") == "10% after 0:01:00, fitness 1"
    assert after(20, 10) == "20% after 0:01:20, 0:02:40 left, fitness 1"
    bar.wait(COMPILING)
    assert after(600, 30, "fitness 2") == "50% after 0:11:20, 0:01:40 left, fitness 2"
    assert after(100, 50) == "100% after 0:13:00, fitness 2"


def test_fitness_is_brief_and_is_a_models_first_metric_if_it_has_none():
    wild = np.float32([-1e34, 2.5, 3.5, np.nan])
    assert fitness_in_words(1200, {"other": wild + 1, "fitness_mean": wild}) == "fitness_mean 2.5 at generation 1,200"
    assert fitness_in_words(0, {"evaluations": wild, "a": wild[:, None], "b": wild[:1]}) == "b -1e+34 at generation 0"
    assert fitness_in_words(0, {"fitness_mean": wild[3:]}) == ""


def test_a_log_says_that_a_run_is_compiling_and_then_how_it_goes(monkeypatch, bits_results):
    lines, written = [], threading.Condition()

    def note(self, text):
        with written:
            lines.append(text)
            written.notify_all()

    def evolve(*arguments, evolve=pools.evolve):
        with written:
            assert written.wait_for(lambda: any(COMPILING in line for line in lines), timeout=60)
        return evolve(*arguments)

    monkeypatch.setattr(Reporter, "note", note)
    monkeypatch.setattr(pools, "evolve", evolve)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    lab.run(SMALL_BITS, settings={"mutation.rate": 0.5}, replicates=1, record_every=5)
    assert re.fullmatch(r"  Compiling\.\.\. 0% after \S+", lines[1])
    shown, generation = re.search(r"fitness_mean (\S+) at generation (\d+)", "\n".join(lines)).groups()
    assert shown == f"{float(bits_results.fitness_mean[1, 0, int(generation)]):.4g}"


def test_a_terminal_gets_a_bar_and_quiet_gets_nothing(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    for quiet in (True, False):
        with Reporter(quiet).bar(4) as bar:
            bar.advance(1, "[bold]as it is")
        assert ("████░░░░░░░░░░░░ 25% after" in (printed := capsys.readouterr().err)) != quiet
    assert "[bold]as it is" in printed


@pytest.mark.slow
def test_a_fresh_notebook_shows_the_bar_and_the_figures(tmp_path):
    import nbclient  # here, since no other test needs it and it is slow to import
    import nbformat

    cells = [
        f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport evojax_lab as lab",
        "results = lab.run('bits', settings={'population': 10, 'landscape.n': 8, 'landscape.k': 2}, generations=9)",
        "lab.plot(results)",
        "lab.heat_map(results.fitness_mean, 'replicate', 'generation')",
        "import matplotlib.pyplot as plt; plt.close(plt.figure()); lab.plot(results)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    _, run, *figures = (cell.outputs for cell in notebook.cells)
    assert [output.output_type for output in run] == ["display_data"] * 2
    assert re.fullmatch(r"█{16} 100% after \S+, fitness_mean \S+ at generation 8", run[1].data["text/plain"])
    for [output] in figures:
        assert base64.b64decode(output.data["image/png"]).startswith(b"\x89PNG")
