import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import PROGRAM, PROJECT, program

import gemsxr

RELEASED = PROJECT / "tests/released/files"


def assert_as_stored(histogram, path):
    with h5py.File(path) as file:
        assert np.array_equal(histogram, file["histogram"])
        for name, dimension in zip(histogram.dims, file["histogram"].dims, strict=True):
            assert dimension[0] == file[name]
            assert histogram[name].units == file[name].attrs["units"]
            assert np.allclose(histogram[name], file[name], rtol=1e-14, atol=1e-14)
        assert histogram.attrs["accepted"] == file["counters"].attrs["accepted"]


@pytest.mark.parametrize("profile, setting", [
    ("tiny", "histogram.subdivisions=3"), ("tiny", "dataset.clock_hz=22.5ns"),
    ("hexagons", "histogram.group=5"), ("xyu", "histogram.charge_min=20")])
def test_a_histogram_reads_like_the_result(profile, setting):
    program("gen", "--profile", profile, "--set", setting, "--events", 50000, "-o", "shot")
    program("run", "shot", "-o", "shot.h5")
    histogram = gemsxr.read_histogram("shot.h5")
    assert_as_stored(histogram, "shot.h5")
    result = gemsxr.analyse(gemsxr.open("shot"))
    assert result.to_xarray().equals(histogram.reset_coords(drop=True))
    assert np.shares_memory(result.to_xarray().values, result.histogram)
    assert histogram["events"].sum() == 50000
    for part in slice(0, 1), slice(-1, None), slice(None, 10**9):
        read = gemsxr.read_histogram("shot.h5", part)
        assert np.array_equal(read, histogram[part])
        assert np.array_equal(read["start"], histogram["start"][part])
        assert np.allclose(read["time"], histogram["time"][part], rtol=1e-14)
    with pytest.warns(gemsxr.ResultWarning, match="none of the slices"):
        assert not len(gemsxr.read_histogram("shot.h5", slice(10**9, None)))


def test_files_of_the_first_release_open():
    assert_as_stored(gemsxr.read_histogram(RELEASED / "histogram.h5"), RELEASED / "histogram.h5")
    assert_as_stored(gemsxr.read_histogram(RELEASED / "recording.h5"), RELEASED / "recording.h5")
    shot = gemsxr.open(RELEASED / "shot")
    assert shot.hits()["photon"].max() < len(shot.truth)
    rows = json.loads((RELEASED / "result.json").read_text())["benchmarks"]
    assert list(gemsxr.read_results(RELEASED / "result.json")["name"]) == [r["name"] for r in rows]


def test_a_recording_that_lost_its_server_reads_and_warns():
    program("gen", "--profile", "tiny", "--set", "source.start=1s", "--set",
            "histogram.time_start=auto", "-o", "shot")
    expected = gemsxr.analyse(gemsxr.open("shot")).to_xarray()
    with subprocess.Popen([PROGRAM, "serve", "--cards", "2", "--listen", "ipc://cards", "--profile",
                           "shot/dataset.ini", "-o", "live.h5"]) as server:
        try:
            program("replay", "shot", "--to", "ipc://cards")
            for _ in range(600):
                time.sleep(0.1)
                for unfinished in Path().glob("live.unfinished-*"):
                    shutil.copy(unfinished, "copy.h5")
                try:
                    with h5py.File("copy.h5") as file:
                        if len(file["slices"]) > 10:
                            break
                except (OSError, KeyError):
                    continue
        finally:
            server.terminate()
    with pytest.warns(gemsxr.ResultWarning, match="unfinished"):
        part = gemsxr.read_histogram("copy.h5")
    assert len(part) > 10 and part.reset_coords(drop=True).equals(expected[:len(part)])
    whole = gemsxr.read_histogram("live.h5")
    assert whole.reset_coords(drop=True).equals(expected)
    assert whole.attrs["incidents.gap"] == 0 and json.loads(whole.attrs["versions"])

    names = re.findall(r'"(\w+)"', (PROJECT / "live/incidents.c").read_text())
    assert whole["flags"].flag_meanings.split() == names[names.index("gap"):][:13]
    with h5py.File("live.h5", "r+") as file:
        file["slices"][3, "flags"] = 4
    with pytest.warns(gemsxr.ResultWarning, match="1 slice"):
        gemsxr.read_histogram("live.h5")


def test_other_files_are_refused_by_name():
    shutil.copy(RELEASED / "histogram.h5", "newer.h5")
    with h5py.File("newer.h5", "r+") as file:
        file.attrs["gemsxr_format"] = 3
    for path, message in [("newer.h5", "format 3"), (RELEASED / "events.h5", "no /histogram"),
                          (RELEASED / "histogram.npy", "histogram.npy"), ("gone.h5", "ctory$")]:
        with pytest.raises(gemsxr.Error, match=message):
            gemsxr.read_histogram(path)
    Path("newer.json").write_text('{"context": {"format": 4}}')
    Path("list.json").write_text("[]")
    for path, message in [("newer.json", "format 4"), ("list.json", "not a result"),
                          ("newer.h5", "not a result"), ("gone.json", "No such file")]:
        with pytest.raises(gemsxr.Error, match=message):
            gemsxr.read_results(path)


def test_results_have_a_row_for_each_sample():
    program("bench", "--profile", "tiny", "--backend", "seq,cpu", "--axis", "threads=1,2", "--axis",
            "clusters.max_size=4,8", "--samples", 2, "-o", "sweep.json")
    table = gemsxr.read_results("sweep.json")
    assert table.groupby("backend").size().to_dict() == {"cpu": 8, "seq": 4}
    assert sorted(table["threads"].dropna().unique()) == [1, 2]
    assert sorted(table["clusters.max_size"].unique()) == [4, 8]
    assert np.allclose(table["counters.events"] / table["seconds"], table["items_per_second"])

    result = json.loads(Path("sweep.json").read_text(encoding="utf-8"))
    result["context"]["incomplete"] = True
    Path("saved.json").write_text(json.dumps(result, indent=1), "utf-8-sig", newline="\r\n")
    with pytest.warns(gemsxr.ResultWarning, match="saved.json is incomplete"):
        both = gemsxr.read_results("sweep.json", Path("saved.json"))
    assert both.groupby("file").size().to_dict() == {"saved.json": 12, "sweep.json": 12}


def test_every_stored_result_reads():
    paths = [*PROJECT.glob("results/h100/*.json"), *PROJECT.glob("paper/h100/*.json")]
    table = gemsxr.read_results(*paths)
    assert table["file"].nunique() == len(paths) > 30 and (table["seconds"] > 0).all()
