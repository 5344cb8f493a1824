import csv
import json
import re
import stat

import numpy as np
import pytest
import xarray as xr

import evojax_lab as lab
from evojax_lab.analysis.statistics import Interval
from evojax_lab.bench.workloads import WORKLOADS
from evojax_lab.cli import app
from evojax_lab.study.bundled import bundled
from tests.support import SMALL_BITS, SMALL_FORAGE, assert_same_results, finish, python


def test_a_run_spends_no_time_on_importing_what_reads_results(tmp_path):
    script = "import sys; from evojax_lab.cli import main\ntry: main()\nfinally: assert 'pandas' not in sys.modules"
    words = "run", "tests.own_models:Drift", "--replicates", 1, "--generations", 2, "--out", tmp_path / "run"
    assert "results.nc" in finish(python("-c", script, *words))[0]


def test_help_and_list_import_no_jax():
    script = "import sys; from evojax_lab.cli import main\ntry: main()\nfinally: assert 'jax' not in sys.modules"
    assert "reproduce" in finish(python("-c", script, "--help"))[0]
    assert "nk-diversity" in finish(python("-c", script, "list"))[0]


def test_the_compilation_cache_is_private(tmp_path):
    script = (
        "import os; del os.environ['JAX_COMPILATION_CACHE_DIR']\n"
        "from evojax_lab.cli.process import configure_jax\n"
        "configure_jax(); import jax; print(jax.config.jax_compilation_cache_dir)"
    )
    out, _ = finish(python("-c", script, env={"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}))
    cache = tmp_path / out.strip()
    assert cache.is_relative_to(tmp_path)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


def test_show_explains_every_setting(cli):
    shown = cli("show", "forage-learning", "--set", "world.side=12")
    assert re.search(r"side = 12 +# stated\. ", shown)
    assert re.search(r'edges = "open" +# inferred\. .*"walls"', shown)


@pytest.mark.parametrize(
    "sweep",
    [
        ["mutation.rate=0.02,0.5"],
        ["Mutation.Rate = .02, 5e-1"],
        ["mutation.rate=[0.02,", "0.5]"],
        ["mutation.rate=0.02:0.5:.48"],
    ],
)
def test_flags_as_people_type_them(cli, tmp_path, bits_results, sweep):
    cli("run", "small.toml", "--sweep", *sweep, "--set", "mutation.per=Genome", "--replicates", "9.0", "--out", "à b")
    assert_same_results(lab.open_results(tmp_path / "à b"), bits_results)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run small.toml --set landscape.k=10", "landscape.k = 10: must be from 0 to 9"),
        ("run small.toml --set mutation.rate=nan", "mutation.rate = nan"),
        ("run small.toml --set landscape.k", "must be NAME=VALUE"),
        ("run small.toml --set landscape.k=1 --set Landscape.K=2", "landscape.k is given twice"),
        ("run small.toml --set seed=1 --seed 2", "seed is given twice"),
        ("run small.toml --set landscape.k=1 --sweep landscape.k=2", "landscape.k is given twice"),
        ("run small.toml --sweep learner.guesses=1,000", 'learner.guesses = "000"'),
        ("run small.toml --set landscape.k=0,5", "use --sweep landscape.k=0,5"),
        ("run small.toml --sweep landscape.k=5:1:1", "must be FIRST:LAST:STEP"),
        ("run small.toml --sweep landscape.k=1:5:0", "must be FIRST:LAST:STEP"),
        ("run small.toml --sweep selection.size=2,8", 'no effect in any cell, since selection.kind = "ranking"'),
        ("run small.toml --start-from nowhere", "there is no run there"),
        ("run small.toml --replicates 0", "replicates = 0"),
        ("run small.toml --shard 2/2", "I from 0 to N - 1"),
        ("run small.toml --chunk 0", "chunk = 0"),
        ("run small.toml --out small.toml", "is a file"),
        ("reproduce --replicates none", "replicates"),
        ("report nowhere", "does not exist"),
        ("status nowhere", "holds no run"),
        ("export small.toml --csv x.csv", "cannot be read as results"),
    ],
)
def test_bad_input_exits_with_status_2_and_one_message(cli, tmp_path, words, message):
    said = cli(*words.split(), status=2)
    assert message in said
    assert said.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["small.toml"]


def test_a_dry_run_estimates_and_writes_nothing(cli, tmp_path):
    said = cli("run", "small.toml", "--dry-run")
    for fact in (r"cells +2,", r"compilations +1\n", r"memory +about", r"disk +\d", r"time +about \d"):
        assert re.search(fact, said)
    assert not (tmp_path / "runs").exists()


def test_status_follows_shards(cli):
    assert "others are not yet" in cli("run", "small.toml", "--shard", "0/2")
    assert re.search("9 of 18 finished.*50%.*not written yet", cli("status", "runs/small"), re.S)
    assert "50% of the run" in cli("compare", "runs/small", "--against", "mutation.rate=0.5")
    assert "results.nc" in cli("run", "small.toml", "--shard", "1/2")
    assert re.search("18 of 18 finished.*complete", cli("status", "runs/small"), re.S)


def test_export_is_tidy_and_exact(cli, tmp_path):
    results = lab.run(SMALL_FORAGE, sweep={"learner.forget": [False]}, out="run", quiet=True)
    cli("export", "run", "--csv", "new folder/table.csv")
    with (tmp_path / "new folder/table.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * 9 * 6
    assert list(rows[-1].items())[:4] == [
        ("learner.rate", "0.1"),
        ("learner.forget", "false"),
        ("replicate", "8"),
        ("generation", "5"),
    ]
    for name in results.data_vars:
        np.testing.assert_array_equal(np.float32([row[name] or "nan" for row in rows]), results[name].values.ravel())
    assert "left alone" in cli("export", "run", "--csv", "run/results.nc", status=2)


def test_a_users_text_stays_text(cli, tmp_path, bits_results):
    hostile = ['=HYPERLINK("x")', r"<script>$\oops$"]
    study = json.loads(bits_results.attrs["study"]) | {"name": "<b>mine", "sweep": {"landscape.kind": hostile}}
    del study["settings"]["landscape.kind"]
    results = bits_results[["fitness_mean", "diverged"]].rename({"mutation.rate": "landscape.kind"})
    results = results.assign_coords({"landscape.kind": hostile}).assign_attrs(study=json.dumps(study))
    xr.Dataset.to_netcdf(results, tmp_path / "results.nc", engine="h5netcdf")
    cli("export", ".", "--csv", "table.csv")
    assert (tmp_path / "table.csv").read_text().splitlines()[1].startswith("\"'=HYPERLINK")
    cli("report", ".")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;mine" in page
    assert "&lt;script&gt;" in page
    assert not re.search("<b>|<script", page)


def test_a_report_prints_its_effects_and_stands_alone(cli, tmp_path, bits_results):
    cli("run", "small.toml", "--out", "run")
    said = cli("report", "run", "--metric", "diversity,", "--against", "mutation.rate=0.5")
    [effect] = lab.compare(bits_results, "diversity", {"mutation.rate": 0.5})[["difference", "low", "high"]].values
    assert re.search(r"mutation\.rate: 0\.5 → 0\.02 +" + re.escape(str(Interval(*effect))), said)
    assert said.count("\n") < 10
    assert {path.name for path in tmp_path.glob("run/figures/*")} == {
        f"{name}.{kind}" for name in ("diversity", "other-metrics") for kind in ("png", "pdf")
    }
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert not re.search(r'(src|srcset|href)="(?!data:|#)', page)
    assert re.search(r"mutation\.per</td><td>genome</td><td>inferred", page)


def test_a_long_export_or_report_shows_its_progress(cli, capsys, monkeypatch):
    lab.run(SMALL_BITS, out="run", quiet=True)
    monkeypatch.setattr("evojax_lab.progress._LOG_SECONDS", 0)
    monkeypatch.setattr("evojax_lab.store.export._ROWS_AT_A_TIME", 9 * 12)
    for words in (["export", "run", "--csv", "table.csv"], ["report", "run"]):
        app(words, standalone_mode=False)
        assert re.findall(r"(\d+)% after", capsys.readouterr().err) == ["50", "100"]
    app(["export", "run", "--csv", "table.csv", "--quiet"], standalone_mode=False)
    assert not capsys.readouterr().err


def test_compare_prints_the_table_that_python_gives(cli, bits_results):
    cli("run", "small.toml", "--out", "run")
    said = cli(
        "compare",
        "run",
        "--metric",
        "diversity",
        "--against",
        "mutation.rate=0.02",
        "--window",
        "2:11",
        "--margin",
        "9",
    )
    [row] = lab.compare(bits_results, "diversity", {"mutation.rate": 0.02}, window=(2, 11)).itertuples()
    assert "diversity over generations 2 to 11" in said
    assert re.search(rf"0\.5 +9 +{row.mean:.4g} +{row.control:.4g} .* yes", said)
    said = cli("compare", "run", "--metric", "diversity", "--against", "mutation.rate=0.02", "--effect", "0.001")
    [needed] = lab.compare(bits_results, "diversity", {"mutation.rate": 0.02}, effect=0.001).replicates_needed
    assert needed > 10_000
    assert re.fullmatch(r"\d,?\d[0,]+", shown := said.split()[-1])  # rounded up to two figures
    assert needed <= int(shown.replace(",", "")) < 1.1 * needed


@pytest.mark.slow
def test_replay_draws_an_animat_or_a_policy(cli, tmp_path):
    lab.run(SMALL_FORAGE, out="run", quiet=True)
    cli("replay", "run", "--replicate", "3", "--cell", "learner.rate=0.1")
    [gif] = tmp_path.glob("run/replays/*.gif")
    assert "replicate-3-learner.rate=0.1" in gif.name
    cli("replay", "--policy", "one-way", "--cell", "life.moves=2", "--to", "turner")
    assert (tmp_path / "turner.png").exists()
    assert "did you mean" in cli("replay", "--policy", "randm", status=2)


def test_bench_writes_a_table_json_and_a_plot(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(WORKLOADS, "nk-10", ("nk-diversity", dict(SMALL_BITS.settings)))
    assert re.search(r"nk-10 +portable +1 +[\d.,]+ evaluations", cli("bench", "--only", "nk-10", "--batches", "1"))
    record = json.loads((tmp_path / "runs/bench/bench.json").read_text())
    assert {"device", "jax"} < record.keys()
    assert min(record["rows"][0][name] for name in ("per_second", "compile_seconds", "peak_bytes")) > 0
    assert (tmp_path / "runs/bench/bench.png").exists()
    assert "did you mean nk-10" in cli("bench", "--only", "nk-100", status=2)


def test_bench_covers_every_bundled_study_and_learner():
    assert {study for study, _ in WORKLOADS.values()} == set(bundled())
    models = [lab.load(study).model(settings) for study, settings in WORKLOADS.values()]
    assert {model.learner.kind for model in models} == {"guessing", "hill_climbing", "bias", "backprop", "own"}
