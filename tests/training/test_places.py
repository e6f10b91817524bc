"""Built-up labels from few places still find other towns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geogan
from geogan.training.places import kept_elsewhere

METRE = 1 / 111_000  # in degrees, at the equator


def huddles(count, size=40, west=0):
    """Return `count` rows of points 5 m apart, each 10 km from the next."""
    east = 10_000 * np.arange(count).repeat(size) + 5 * np.tile(np.arange(size), count)
    return pd.DataFrame({"lon": (west + METRE * east + 180) % 360 - 180, "lat": 0.0})


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("west", [0, 179.999])
def test_a_new_place_keeps_more_the_more_places_are_labelled(count, west):
    table = huddles(count + 1, west=west)
    rows = np.arange(len(table))
    kept = kept_elsewhere(table, rows < 40 * count, rows % 5)[:-40]
    assert kept.mean() == pytest.approx(0.2 + 0.8 * count**2 / (count**2 + 1), abs=0.015)


def test_scores_that_were_earned_elsewhere_and_those_of_other_land_are_kept():
    table, place = huddles(3), np.arange(120) // 40
    fold = np.where(place < 2, place, np.arange(120) % 2)
    assert (kept_elsewhere(table, place < 2, fold) == 1).all()
    assert (kept_elsewhere(table[["lat"]], place == 2, fold) == 1).all()
    assert (kept_elsewhere(table, place == 2, fold) < 1).tolist() == (place == 2).tolist()


def test_with_no_land_away_from_the_town_all_scores_are_kept():
    rows = np.arange(40)
    assert (kept_elsewhere(huddles(1), rows < 20, rows % 5) == 1).all()


@given(st.lists(st.tuples(*[st.floats(0, 0.02)] * 2, st.booleans()), min_size=1, max_size=30))
def test_no_score_grows_or_falls_to_that_of_unfamiliar_land(rows):
    table = pd.DataFrame(rows, columns=["lon", "lat", "town"])
    kept = kept_elsewhere(table, table["town"].to_numpy(), np.arange(len(rows)) % 5)
    assert ((kept >= 0.199) & (kept <= 1)).all()


def test_one_town_finds_a_fainter_one_and_no_open_land():
    """The labelled town is 10 deviations from open land in one band, and the other only 4.5."""
    rng = np.random.default_rng(0)

    def land(count, excess):
        values = rng.normal(100, 1, (count, 3))
        values[:, 0] += excess
        return pd.DataFrame(values, columns=["red", "nir", "swir1"])

    others = land(300, 0).assign(label=0, lon=rng.random(300), lat=rng.random(300))
    town = land(40, 10).join(huddles(1)).assign(label=1)
    model = geogan.train(pd.concat([others, town], ignore_index=True), augment="none")
    found = [model.classify(land(500, e).to_numpy("f4").T)["prediction"].mean() for e in (0, 4.5)]
    assert found[0] < 0.02
    assert found[1] > 0.6
