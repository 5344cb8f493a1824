import numpy as np
import pytest
from PIL import Image

import evojax_lab as lab
from evojax_lab.forage import HandCoded
from tests.reference import forage as reference
from tests.support import SMALL_BITS, SMALL_FORAGE


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    lab.run(SMALL_FORAGE, out=(out := tmp_path_factory.mktemp("run")), quiet=True).close()
    return out


def food_per_life(replay):
    return float(replay.eaten.isel(move=-1).sum("food").mean())


@pytest.mark.lengthy
def test_replays_eat_what_was_recorded(run, forage_results):
    recorded = forage_results.sel({"learner.rate": 0.1, "replicate": 4, "generation": 5})
    assert food_per_life(lab.replay(run, {"learner.rate": 0.1}, 4)) == pytest.approx(recorded.fitness_best)
    everyone = [food_per_life(lab.replay(run, {"learner.rate": 0.1}, 4, animat=animat)) for animat in range(7)]
    assert 0 < np.mean(everyone) == pytest.approx(recorded.fitness_mean)


@pytest.mark.lengthy
def test_a_policys_trace_obeys_the_world_and_is_drawn(run, tmp_path):
    replay = lab.replay_policy(HandCoded(160.0), run, replicate=2)
    np.testing.assert_array_equal(replay.food_x, lab.replay(run, replicate=2).food_x)
    life, world = replay.isel(life=4), SMALL_FORAGE.model().world
    place = (
        list(zip(life.food_x.values, life.food_y.values, strict=True)),
        *(int(life[f"start_{n}"]) for n in ("x", "y", "heading")),
    )
    for move in (life.isel(move=number) for number in range(20)):
        assert (move.angle, move.distance) == pytest.approx(reference.sense(world, *place), abs=1e-6)
        place = reference.step(world, *place, int(move.action))
        assert (10 - len(place[0]), *place[1:]) == (move.eaten.sum(), move.x, move.y, move.heading)
    png, gif = lab.draw_life(replay, tmp_path / "life 0.5", life=4)
    with Image.open(png) as picture, Image.open(gif) as film:
        assert (picture.format, film.n_frames) == ("PNG", 21)


def test_what_cannot_be_replayed_is_refused(run, tmp_path):
    for options, message in [({"replicate": 9}, "replicate = 9"), ({"animat": 7}, "animat = 7")]:
        with pytest.raises(lab.InputError, match=message):
            lab.replay(run, **options)
    lab.run(SMALL_BITS, out=tmp_path, quiet=True)
    with pytest.raises(lab.InputError, match="only forage has lives"):
        lab.replay(tmp_path)
