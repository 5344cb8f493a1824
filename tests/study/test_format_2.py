"""Folders that version 0.2.0 wrote. They are never regenerated: a change that breaks them needs a migration."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import evojax_lab as lab
from evojax_lab.settings import declarations
from evojax_lab.store.folder import Folder
from evojax_lab.store.status import status
from evojax_lab.sweep.folder_check import FolderCheck
from evojax_lab.sweep.plan import Plan, Shard
from tests.study.format_2_studies import STUDIES
from tests.support import ROOT, slow_except

# Only under the JAX that wrote the folders can a traced program prove that a user's code is unchanged.
TRACES_ALIKE = jax.__version__ == "0.12.2"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch, lenient):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/data/format-2", tmp_path / "stored"))


def assert_same_numbers(actual, expected):
    """Up to the rounding of another processor or JAX."""
    assert set(actual.data_vars) == set(expected.data_vars)
    for name in expected.data_vars:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("name", STUDIES)
def test_it_opens_whole_and_its_cells_keep_their_names(name):
    results, facts = lab.open_results(name), status(name)
    assert (results.attrs["format_version"], facts["results.nc"], facts["damaged pieces"]) == (2, "complete", "none")
    assert all(np.isfinite(values).all() for values in results.data_vars.values())
    assert lab.final_state(name, {axis: values[-1] for axis, values in STUDIES[name].grid.axes.items()}, 1)
    assert Plan(STUDIES[name], Folder(name)).contents.cells == Folder(name).manifest().cells


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "name", slow_except({name: name for name in ("bits", "forage", "task", "counts", "model")}, "bits", "task")
)
def test_it_extends_to_the_numbers_of_a_fresh_run(name, work):
    study, stored = STUDIES[name], lab.open_results(name).load()
    extended = lab.run(study, generations=5, out=name, accept_code=not TRACES_ALIKE, quiet=True)
    assert sum(work) == len(set(Folder(name).manifest().cells)) * 2 * 3  # the last generation is lived again
    fresh = lab.run(study, generations=5, quiet=True)
    assert_same_numbers(extended, fresh)
    assert_same_numbers(fresh.sel(generation=stored["generation"]), stored)


@pytest.mark.skipif(not TRACES_ALIKE, reason="another JAX traces differently")
@pytest.mark.parametrize("name", ["task", "counts", "model"])
def test_a_users_code_is_still_traced_as_it_was(name):
    """If a change to a probe fails this, every such folder would need --accept-code."""
    folder_check = FolderCheck(Plan(STUDIES[name], Folder(name)), Shard(), "auto", accept_code=False)
    assert folder_check.manifest.code.keys() == Folder(name).manifest().code.keys()


def test_a_setting_that_is_added_leaves_folders_as_they_are(monkeypatch):
    class Later(lab.task.Culture):
        patience: declarations.TracedFloat = declarations.traced_float(0.1, "assumed", "Added since", before=0.1)
        school: bool = declarations.flag(False, "assumed", "Added since", before=False)

    Later.__module__ = lab.task.Culture.__module__
    monkeypatch.setitem(lab.task.Task.slots()["culture"].kinds, "best", Later)

    def adopted(**changes):
        plan = Plan(lab.load(STUDIES["task"], **changes), Folder("task"))
        return FolderCheck(plan, Shard(), "auto", accept_code=not TRACES_ALIKE).manifest

    stored, swept = Folder("task").manifest(), adopted(sweep={"culture.patience": [0.1, 0.5]})
    assert (swept.cells[::2], swept.code.keys()) == (stored.cells, stored.code.keys())
    assert not set(swept.cells[1::2]) & set(stored.cells)
    with pytest.raises(lab.InputError, match=r"culture\.school: stored false, now true"):
        adopted(settings={"culture.school": True})


@pytest.mark.parametrize(("name", "cause"), [("started", "repeated the random draws"), ("rule", "were shuffled")])
def test_a_folder_whose_numbers_would_differ_today_is_refused_untouched(name, cause):
    before = Folder(name).manifest()
    with pytest.raises(lab.InputError, match=f"has format 2, in which .*{cause}"):
        lab.run(STUDIES[name], generations=5, out=name, accept_code=True)
    assert Folder(name).manifest() == before


def test_under_another_jax_a_users_code_needs_accepting_since_no_source_was_kept():
    manifest = json.loads((path := Path("model/study.json")).read_text())
    for [version] in manifest["code"].values():
        version.update(digest="0" * 16, toolchain="another")
    path.write_text(json.dumps(manifest))
    with pytest.raises(lab.InputError, match=r"format 2 kept no source to compare.*--accept-code"):
        lab.run(STUDIES["model"], generations=5, out="model")
