"""Where labels lie, and which of them are so close that they show the same ground."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from geogan.typing import Floats, Integers, Mask

_PLACE_METRES = 250  # labels that lie about this close are one place
_METRES_PER_DEGREE = 111_000
#: Land that is unlike all labels scores near zero, and must stay apart from the faintest town.
_LEAST_KEPT = 0.2
_GOLDEN = (5**0.5 - 1) / 2


def located(table: pd.DataFrame) -> Floats | None:
    """Return the rows' metres east and north, unbroken at the antimeridian, if all are known."""
    lon, lat = degrees = table.reindex(columns=["lon", "lat"]).to_numpy(float).T
    if np.isnan(degrees).any():
        return None
    east = (lon - lon[0] + 180) % 360 - 180
    return _METRES_PER_DEGREE * np.column_stack([east * np.cos(np.radians(lat.mean())), lat])


def gaps(points: Floats, fold: Integers) -> Floats:
    """Return each row's distance to the nearest one of another fold."""
    found = np.empty(len(points))
    for rows in (fold == each for each in np.unique(fold)):
        found[rows] = KDTree(points[~rows]).query(points[rows])[0]
    return found


def label_places(table: pd.DataFrame) -> Integers:
    """Number the separate places of the rows: each polygon, and points by their squares."""
    rows = np.arange(len(table))
    groups = pd.factorize(table["group"])[0] if "group" in table else rows
    if not {"lon", "lat"} <= set(table):
        return groups
    centres = table[["lon", "lat"]].groupby(groups).transform("mean").to_numpy()
    metres = _METRES_PER_DEGREE * centres * [np.cos(np.radians(centres[:, 1].mean())), 1]
    return np.unique(metres // _PLACE_METRES, axis=0, return_inverse=True)[1].ravel()


def kept_elsewhere(table: pd.DataFrame, town: Mask, fold: Integers) -> Floats:
    """Return the share of each row's out-of-fold score that it would keep in a new place.

    A held-out label beside a training label scores as its own town does. Other towns score lower,
    and a cut that is calibrated on such labels leaves them off the map. So with one labelled place
    the share is a uniform number u, and with k of them u ** (1 / k²). The largest of k uniform
    numbers would be u ** (1 / k), but that widens maps whose labels suffice.

    Nothing is lost by a row that lies far from its fold's training rows, as it is in a new place
    already; nor where the other labels show no land away from the built-up ones.

    Args:
        table: The rows. Without ``lon`` and ``lat``, all keep their scores.
        town: Which rows are built-up.
        fold: Their folds.
    """
    kept = np.ones(len(table))
    if town.all() or not town.any() or (points := located(table)) is None:
        return kept
    tree = KDTree(own := points[town])
    places = (1 / tree.query_ball_point(own, _PLACE_METRES, return_length=True)).sum()
    away = (tree.query(points[~town])[0] > _PLACE_METRES).mean()
    nearness = np.exp(-((gaps(own, fold[town]) / _PLACE_METRES) ** 2))
    uniform = (0.5 + _GOLDEN * np.arange(len(own))) % 1  # even, so no seed moves the area
    kept[town] = 1 - (1 - _LEAST_KEPT) * (1 - uniform ** (away * nearness / places**2))
    return kept
