"""No label is lost: not to a kill, a full disk, another process or a GIS that has the file open."""

import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
import shapely

from geogan import read_labels
from geogan.errors import LabelError, OutputError
from geogan.labels.label_store import LabelStore
from geogan.vectors import geopackage
from tests.labels.test_label_store import CRS, FIELD, frame, shown, spot

PRELUDE = f"""
import json, os, sys
from shapely import Point
from geogan.errors import GeoganError
from geogan.labels.label_store import LabelStore
def spot(at): return Point(700_000 + 100 * at, 3_961_000)
def opened(): return LabelStore.open(sys.argv[1], {CRS!r})
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or limits on file size")


@contextmanager
def program(code, path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-u", "-c", code, path], cwd=root, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def gis(path):
    """Yield a function that runs SQL in another process, which keeps the file open as QGIS does."""
    code = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
    db.create_function("ST_" + name, 1, lambda _: 0)
for line in sys.stdin:
    print(db.execute(line).fetchall())
"""
    with program(code, path) as process:

        def run(statement):
            print(statement, file=process.stdin, flush=True)
            answer = process.stdout.readline().strip()
            assert answer
            return answer

        yield run


def query(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


@pytest.fixture
def path(tmp_path):
    frame(cover=["urban", "water"], who=["A", "B"]).to_file(tmp_path / "a.gpkg", layer="labels")
    return tmp_path / "a.gpkg"


@posix
def test_a_kill_at_any_moment_keeps_every_saved_label(path):
    code = """
import time
opened().add(spot(0), "urban")
for pause in range(12):
    ready, write = os.pipe()
    if not (pid := os.fork()):
        store = opened()
        while True:
            # One write: a kill between print's two would join this id to the next.
            os.write(1, b"%d\\n" % store.add(spot(1), "water"))
            os.write(write, b".")
    os.read(ready, 1)
    time.sleep(pause / 1500)
    os.kill(pid, 9)
    os.waitpid(pid, 0)
"""
    with program(PRELUDE + code, path) as process:
        saved = set(map(int, process.stdout))
        assert process.wait() == 0
    kept = shown(LabelStore.open(path, CRS))
    assert len(saved) >= 12
    assert saved <= set(kept)
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    assert query(path, "SELECT count(*) FROM rtree_labels_geom") == [(len(kept),)]


def test_a_half_written_file_is_rolled_back_by_any_reader(path):
    before = path.read_bytes()
    with gis(path) as run:
        run("PRAGMA cache_size = 1")
        run("BEGIN")
        run("UPDATE labels SET cover = hex(zeroblob(200000))")
    assert path.read_bytes() != before
    assert read_labels(path)["class"].tolist() == ["urban", "water"]


@posix
def test_a_full_disk_refuses_the_edit_and_loses_nothing(path):
    code = """
import resource
store = opened()
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
size = os.path.getsize(sys.argv[1])
for limit in (0, 5_000, size - 5_000, size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        store.add(spot(1).buffer(50, 2000), "sand")
    except GeoganError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    store.add(spot(2), "ice")
for limit in range(0, size - 10_000, 8_192):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    for source in (sys.argv[1] + ".new.gpkg", sys.argv[1] + ".geojson"):
        try:
            store = LabelStore.open(source, 4326)
        except GeoganError as error:
            print(error)
        else:  # whole, but for its spatial index
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
            store.add(Point(-79, 35), "ice")
            assert len(store.features()) == (3 if "geojson" in source else 1)
            store.path.unlink()
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
"""
    other = Path(f"{path}.geojson")
    gpd.read_file(path).to_file(other)
    with program(PRELUDE + code, path) as process:
        messages = process.stdout.read().splitlines()
        assert process.wait() == 0
    assert len(messages) > 12
    for message in messages:
        assert "Cannot write" in message
        assert "free space" in message
    assert list(shown(LabelStore.open(path, CRS)).values()) == ["urban", "water", *["ice"] * 4]
    assert query(path, "PRAGMA integrity_check") == [("ok",)]
    assert set(path.parent.iterdir()) == {path, other}


def test_two_processes_make_and_fill_one_file(tmp_path):
    path = tmp_path / "new.gpkg"
    code = """
print("ready")
name = input()
store = opened()
print(json.dumps([store.add(spot(at), name) for at in range(20)]))
"""
    with program(PRELUDE + code, path) as one, program(PRELUDE + code, path) as other:
        both = {"urban": one, "water": other}
        for process in both.values():
            process.stdout.readline()
        for name, process in both.items():
            print(name, file=process.stdin, flush=True)
        saved = {id: name for name in both for id in json.loads(both[name].stdout.readline())}
    assert len(saved) == 40
    assert shown(LabelStore.open(path, CRS)) == saved


def test_threads_edit_and_read_at_once(path):
    store = LabelStore.open(path, CRS)

    def work(at):
        id = store.add(spot(at), "sand")
        store.reclass(id, f"kind {at % 3}")
        assert len(read_labels(path)) > 2
        return id, f"kind {at % 3}"

    with ThreadPoolExecutor(4) as pool:
        saved = dict(pool.map(work, range(12)))
    assert shown(store) == {1: "urban", 2: "water"} | saved


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_gis_edits_the_file_meanwhile(path, mode, monkeypatch):
    path = path.rename(path.with_name("a #1?!%20.gpkg"))
    store = LabelStore.open(path, CRS)
    with gis(path) as run:
        run(f"PRAGMA journal_mode = {mode}")
        store.add(spot(2), "sand")
        revision = store.revision
        run("UPDATE labels SET cover = 'grass' WHERE fid = 2")
        assert store.revision > revision
        run("INSERT INTO labels (geom, cover) SELECT geom, 'ice' FROM labels WHERE fid = 1")
        run("ALTER TABLE labels ADD COLUMN remark TEXT DEFAULT 'new'")
        assert store.add(spot(3), "sand") == 5
        assert run("SELECT count(*) FROM labels") == "[(5,)]"

        monkeypatch.setattr(geopackage, "_WAIT", 0.05)
        run("BEGIN IMMEDIATE")
        run("UPDATE labels SET who = 'C' WHERE fid = 1")
        with pytest.raises(OutputError, match="Another program is writing"):
            store.delete(1)
        run("COMMIT")
        store.move(1, spot(9))
        expected = {1: "urban", 2: "grass", 3: "sand", 4: "ice", 5: "sand"}
        assert shown(store) == expected
    assert shown(store) == expected  # the GIS was killed
    assert store.table().loc[0, ["who", "remark", "geometry"]].tolist() == ["C", "new", spot(9)]


def test_undo_spares_what_another_program_did(path):
    store = LabelStore.open(path, CRS)
    store.move(2, spot(7))
    store.reclass(1, "sand")
    store.add(spot(3), "ice")
    with gis(path) as run:
        run("UPDATE labels SET who = 'C'")
        run("UPDATE labels SET cover = 'roofs, urban' WHERE fid = 1")
    for _ in range(2):
        with pytest.raises(LabelError, match="another program changed"):
            store.undo()
    assert store.undo()
    table = store.table()
    assert table["class"].tolist() == ["roofs, urban", "water", "ice"]
    assert table.loc[1, ["who", "geometry"]].tolist() == ["C", spot(1)]


def test_a_file_that_is_saved_anew_is_followed_and_old_ids_hit_no_other_label(path):
    store = LabelStore.open(path, CRS)
    store.add(spot(2), "sand")
    store.reclass(1, "sand")
    saved = gpd.read_file(path)[::-1].to_crs(4326)
    path.unlink()
    saved.to_file(path, layer="labels")
    with pytest.raises(LabelError, match="changed"):
        store.delete(1)
    with pytest.raises(LabelError, match="changed"):
        store.undo()
    store.add(spot(3), "urban")
    assert list(shown(store).values()) == ["sand", "water", "sand", "urban"]
    assert store.features().geometry[3].distance(spot(3)) < 1e-6


@pytest.mark.parametrize("kind", ["Point", "MultiPoint", "Point Z"])
def test_columns_layers_index_and_crs_survive(tmp_path, kind):
    path = tmp_path / "project.gpkg"
    labels = frame(
        cover=["urban", "water"],
        seen=pd.to_datetime(["2020-01-02 03:04:05", None]),
        big=[2**60 + 1, 5],
        **{'a "b"': ["é", None]},
    ).to_crs(2264)
    labels.geometry = labels.force_3d(7) if kind == "Point Z" else labels.geometry
    roads = gpd.GeoDataFrame({"lanes": [2]}, geometry=[FIELD.boundary], crs=CRS)
    roads.to_file(path, layer="polygons")
    labels.to_file(path, layer="my labels", promote_to_multi=kind == "MultiPoint")
    pyogrio.write_dataframe(pd.DataFrame({"styleQML": ["<qgis/>"]}), path, "layer_styles")
    tables = ("polygons", "layer_styles", '"my labels"', "gpkg_spatial_ref_sys")
    before = [query(path, f"SELECT * FROM {table}") for table in tables]

    store = LabelStore.open(path, CRS)
    first, second = store.features()["id"]
    store.delete(first)
    store.undo()
    store.move(second, spot(50))
    store.add(spot(60), "sand")
    store.add(FIELD, "urban")
    assert list(shown(store).values()) == ["urban", "water", "sand", "urban"]
    info = pyogrio.read_info(path, "my labels")
    assert (info["crs"], info["geometry_type"], info["features"]) == ("EPSG:2264", kind, 3)
    assert info["capabilities"]["fast_spatial_filter"]
    for at, name in ((1, []), (50, ["water"]), (60, ["sand"])):
        near = gpd.GeoSeries([spot(at).buffer(5)], crs=CRS).to_crs(2264).total_bounds
        assert gpd.read_file(path, layer="my labels", bbox=tuple(near)).cover.tolist() == name
    assert shapely.box(*info["total_bounds"]).buffer(50).contains(shapely.box(*near))
    while store.undo():
        pass
    assert [query(path, f"SELECT * FROM {table}") for table in tables] == before
