import pytest

import evojax_lab as lab
from evojax_lab.study.bundled import bundled
from evojax_lab.study.show import as_toml

CLEAN = """base = "nk-diversity"
replicates = 200
population = 1000

[landscape]
k = 8

[crossover]
rate = 1.0

[sweep]
learner.guesses = [0, 30]
mutation.rate = [0.01, 1.0]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        path = tmp_path / "mes études" / "ma première.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return lab.load(path, **options)

    return load


def test_a_file_builds_on_its_base(load):
    study = load(CLEAN)
    assert (study.name, study.replicates, study.generations, study.settings["landscape.k"]) == (
        "ma première",
        200,
        400,
        8,
    )
    assert study.sweep == {"learner.guesses": (0, 30), "mutation.per": ("genome", "locus"), "mutation.rate": (0.01, 1)}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("learner.guesses", '"learner.guesses"'),
        CLEAN.replace("[landscape]\nk", '"landscape.k"'),
        CLEAN.replace("[landscape]\nk", "landscape.k"),
        CLEAN.replace("[sweep]\nlearner.guesses", "[sweep.learner]\nguesses").replace(
            "mutation.", "[sweep.mutation]\n"
        ),
        CLEAN.replace("1000", "1e3"),
        CLEAN.replace("1000", "1000.0").replace("[0, 30]", "[0.0, 3e1]"),
        CLEAN.replace("1.0", "1"),
        CLEAN.upper(),
    ],
)
def test_files_as_people_write_them_give_the_clean_study(load, text):
    assert repr(load(text).resolved()) == repr(load(CLEAN).resolved())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("k = 8", "k = 8\nk = 9"), "'k = 9' is given twice"),
        (CLEAN.replace("k = 8", "k = 8\nK = 9"), "k is given twice"),
        ('"landscape.k" = 3\n' + CLEAN, "landscape.k is given twice"),
        (CLEAN + "landscape.k = [1, 2]", "landscape.k is given twice, as a setting and as a sweep"),
        (CLEAN + "seed = [1, 2]", "seed cannot be swept"),
        (CLEAN + "selection.pressure = 2", "selection.pressure has 2: must be a list"),
        (CLEAN + "selection.pressure = []", "must be a list of 1 to"),
        (CLEAN + "selection.pressure = [2, 2.0]", "selection.pressure has 2.0 twice"),
        (CLEAN + 'selection.pressure = [2, "x"]', 'selection.pressure = "x"'),
        (CLEAN + "landscape.n = [20, 8]", "landscape.k = 8: must be from 0 to 7"),
        (CLEAN.replace("k = 8", "k = 0,8"), "'k = 0,8' is not valid TOML"),
        (CLEAN.replace("k = 8", "kay = 8"), "unknown setting 'landscape.kay'"),
        (CLEAN.replace("nk-diversity", "nk-diverse"), 'did you mean "nk-diversity"'),
        ('model = "forage"\n' + CLEAN, 'model = "forage": must be "bits"'),
        ("", "must set model"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_anything_else_names_the_file_and_the_cause(load, text, message):
    with pytest.raises(lab.InputError, match=f"première.toml: .*{message}"):
        load(text)


def test_setting_removes_an_axis_and_sweeping_adds_or_replaces_one(load):
    study = load(CLEAN, settings={"learner.guesses": 5}, sweep={"landscape.k": [3], "mutation.per": ["locus"]}, seed=4)
    assert study.sweep == {"mutation.per": ("locus",), "mutation.rate": (0.01, 1), "landscape.k": (3,)}
    assert (study.settings["learner.guesses"], "landscape.k" in study.settings, study.seed) == (5, False, 4)


def test_a_studys_model_is_one_of_its_cells():
    study = lab.load("NK-Diversity", sweep={"mutation.per": ["locus"], "landscape.k": [1, 2]})
    model = study.model({"landscape.k": 2})
    assert (model.learner.guesses, model.mutation.per, model.landscape.k) == (10, "locus", 2)
    with pytest.raises(lab.InputError, match=r"choose landscape\.k from its swept values: 1, 2"):
        study.model()


@pytest.mark.parametrize("name", bundled())
def test_a_shown_study_loads_as_itself(load, name):
    study = lab.load(name)
    assert load(as_toml(study)).resolved() | {"name": name} == study.resolved()


def test_a_shown_default_can_be_swept_without_deleting_it(load):
    assert load(as_toml(lab.load("nk-diversity")) + "landscape.k = [1, 2]").sweep["landscape.k"] == (1, 2)


def test_unknown_studies_and_missing_files_are_named():
    with pytest.raises(lab.InputError, match="did you mean forage-learning"):
        lab.load("forage-lerning")
    with pytest.raises(lab.InputError, match=r"mine\.toml: there is no such study file"):
        lab.load("mine.toml")


def test_a_billion_cells_are_refused_with_their_number():
    rates = [i / 1000 for i in range(1000)]
    with pytest.raises(lab.InputError, match="6,000,000,000 cells"):
        lab.load(
            "nk-diversity", sweep=dict.fromkeys(["mutation.rate", "crossover.rate", "learner.initial_plastic"], rates)
        )


def test_a_shown_study_loads_with_a_users_setting_swept_or_a_bases_axis_inactive(load):
    assert load(as_toml(lab.load("culture-games")) + "task.blunder = [0.2, 0.5]").shape == (2, 2)
    assert list(load(as_toml(lab.load("nk-diversity", settings={"mutation.rate": 0}))).sweep) == ["learner.guesses"]
