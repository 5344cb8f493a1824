"""The manual's examples run, and its tables and links are current."""

import ast
import re
import runpy
import shlex
import sys

import pytest

import evojax_lab as lab
from tests.support import ROOT, slow_except

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", slow_except({p.name: p for p in PAGES if blocks(p, "python")}, "README.md", "tutorial.md")
)
def test_a_pages_examples_run_as_one_script(page, tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    assert runpy.run_path("example.py", run_name="__main__")["lab"] is lab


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
        printed = cli(*shlex.split(command), *["--replicates", 3] * command.startswith("run"))
        if file:
            (tmp_path / file.strip()).write_text(printed)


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
