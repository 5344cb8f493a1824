"""The manual's examples run and do what their comments say, and its tables and links are current."""

import ast
import re
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from tests.support import ROOT, slow_except

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def check_readme(example, printed):
    assert isinstance(example.results, xr.Dataset)
    # `step` is pure and jitted, and can be mapped.
    step, key = example.model.step, jax.random.key(2)
    np.testing.assert_array_equal(step(key, example.state)[0].genomes, step(key, example.state)[0].genomes)
    assert [equation.primitive.name for equation in jax.make_jaxpr(step)(key, example.state).eqns] == ["jit"]
    _, metrics = jax.eval_shape(jax.vmap(step, (0, None)), jax.random.split(key, 3), example.state)
    assert metrics["fitness_mean"].shape == (3,)


def check_api(example, printed):
    [fitness_by_rate] = printed
    assert fitness_by_rate.shape == (2,)


def check_tutorial(example, printed):
    by_ones = [float(example.trap(None, np.arange(5) < ones)) for ones in range(6)]
    assert by_ones[5] > by_ones[0] > by_ones[1] > by_ones[2] > by_ones[3] > by_ones[4]
    assert set(example.results.dims) == {"learner.guesses", "landscape.lure", "replicate", "generation"}
    assert Path("trap.png").exists()
    assert example.Lines().environment(jax.random.key(0)).shape == (2,)
    assert lab.summary(example.tested, "fitness_mean")["arm"].tolist() == ["darwin", "baldwin", "lamarck"]


def check_extending(example, printed):
    assert [value for value in printed if isinstance(value, list)] == [[], []]  # from check_model and check_part
    assert "task.correction" in lab.load("task", settings={"task.kind": example.Archer}).declared
    assert example.results["size"].values.tolist() == [10, 25]

    # The gene of the game is the chance of playing hawk.
    game = example.HawkDove().live_together(jax.random.key(0), jnp.array([[1.0], [0.0]]), None)
    assert game.measures["hawks"].tolist() == [True, False]

    assert lab.bits.Bits(landscape=example.chain).landscape.n == 3
    assert example.longest_run(np.array([[1, 1, 0, 1, 1, 1, 0]])).tolist() == [3]


def check_results(example, printed):
    [false_positives] = (value for value in printed if isinstance(value, float))
    assert false_positives == pytest.approx(0.2, abs=0.01)

    # The retest has learning off, so it changes the scores of the learners alone.
    as_evolved = lab.retest("runs/small", environments=50, quiet=True)
    is_changed = (as_evolved["fitness_mean"] != example.tested["fitness_mean"]).any(["replicate", "generation"])
    assert is_changed.values.tolist() == [False, True]


def check_studies(example, printed):
    assert [study.shape for study in (example.linked, example.plane, example.sampled)] == [(3,), (5,), (64,)]


# What each page's comments and prose say of its examples. A check gets their variables and the values they printed.
CHECKS = {
    "README.md": check_readme,
    "api.md": check_api,
    "extending.md": check_extending,
    "results.md": check_results,
    "studies.md": check_studies,
    "tutorial.md": check_tutorial,
}


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "page", slow_except({p.name: p for p in PAGES if blocks(p, "python")}, "README.md", "tutorial.md")
)
def test_a_pages_examples_run_as_one_script_and_do_what_they_say(page, tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    printed = []
    variables = runpy.run_path("example.py", {"print": lambda *values: printed.extend(values)}, "__main__")
    CHECKS[page.name](SimpleNamespace(**variables), printed)


def test_the_first_study_file_is_what_its_comments_say(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks(ROOT / "docs/studies.md", "toml")[0])
    study = lab.load(tmp_path / "mine.toml")
    assert dict(zip(study.sweep, study.shape, strict=True)) == {
        "learner.guesses": 3,
        "mutation.per": 2,  # from the base
        "mutation.rate": 2,
    }
    assert set(study.model().metrics) == {"fitness_mean", "diversity", "diverged", "evaluations"}


@pytest.mark.slow
def test_the_study_files_in_the_manual_run(tmp_path, monkeypatch, lenient):
    studies = [text for page in PAGES for text in blocks(page, "toml")]
    # The manual's own parts, without the examples that use them.
    manual = ast.parse("\n".join(blocks(ROOT / "docs/extending.md", "python")))
    manual.body = [node for node in manual.body if not isinstance(node, ast.Assign | ast.Expr | ast.Assert)]
    (tmp_path / "manual_parts.py").write_text(ast.unparse(manual))
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert studies
    for text in studies:
        (tmp_path / "study.toml").write_text(text.replace("my_parts:", "manual_parts:"))
        results = lab.run(tmp_path / "study.toml", replicates=1, generations=2, quiet=True)
        assert results.fitness_mean.ndim > 2
        assert results.fitness_mean.notnull().all()


@pytest.mark.slow
def test_the_commands_in_the_manual_work(cli, tmp_path):
    """With few replicates, and without those that need a cluster."""
    cli("run", "forage-learning", "--set", "population=10", "--replicates", 4, "--generations", 2)
    (tmp_path / "mine.toml").write_text(blocks(ROOT / "docs/studies.md", "toml")[0])
    pages = (ROOT / f"docs/{name}.md" for name in ("studies", "results", "scaling", "tutorial"))
    lines = re.findall(
        r"^evojax-lab (?!.*--scheduler)(.*)", "".join(text for p in pages for text in blocks(p, "sh")), re.M
    )
    assert len(lines) > 10
    for line in lines:
        command, _, file = line.partition("#")[0].partition(">")
        words = shlex.split(command)
        if words[0] == "run":
            words += ["--replicates", 3]
        printed = cli(*words)
        if file:
            (tmp_path / file.strip()).write_text(printed)
        if "--dry-run" in words:
            assert all(fact in printed for fact in ("cells", "compilations", "memory", "disk", "time"))
    # A range includes both of its ends.
    assert lab.open_results("runs/rates")["mutation.rate"].values.tolist() == [0, 0.02, 0.04, 0.06, 0.08, 0.1]


def test_the_manuals_gymnax_task_is_that_of_the_script():
    """The script has a test of its own, which is skipped without gymnax."""
    [excerpt] = blocks(ROOT / "docs/extending.md", "py")
    assert excerpt in (ROOT / "experiments/gymnax_world.py").read_text(encoding="utf-8")


def test_the_settings_page_is_current():
    writer = runpy.run_path(str(ROOT / "docs/write_settings.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"]()


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = [name for module in (lab, lab.bits, lab.forage, lab.task, lab.evolution) for name in module.__all__]
    assert not [name for name in names if not re.search(rf"`(lab\.)?{name}\b", page)]
    assert all(hasattr(lab, name) for name in lab.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]
