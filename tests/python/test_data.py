import gc
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import PROJECT, program

import gemsxr

PROFILES = sorted(path.stem for path in (PROJECT / "profiles").glob("*.ini"))


@pytest.mark.filterwarnings("ignore::gemsxr.ResultWarning")
@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_gives_what_the_program_gives(profile):
    program("gen", "--profile", profile, "--events", 20000, "--seed", 7, "--truth", "-o", "shot")
    expected = program("run", "shot", "--json", "-o", "shot.npy")
    made = gemsxr.generate(profile, {"source.events": 2e4, "source.seed": 7}, truth=True)
    for data in made, gemsxr.open("shot"), pickle.loads(pickle.dumps(made)):
        assert data.events == 20000
        assert data.truth.tobytes() == np.load("shot/truth.npy").tobytes()
        assert data.truth.dtype == np.load("shot/truth.npy").dtype
        for number, stream in enumerate(data.streams):
            assert stream.records.tobytes() == Path(f"shot/stream-{number:03}.bin").read_bytes()
            assert np.array_equal(stream.photons, np.load(f"shot/photons-{number:03}.npy"))
        result = gemsxr.analyse(data)
        assert result.digest == expected["digest"]
        assert expected["counters"].items() <= result.counters.items()
        assert np.array_equal(result.histogram, np.load("shot.npy"))


@pytest.mark.parametrize("profile", ["tiny", "wide", "pads", "xyu"])
def test_hits_in_any_order_give_the_same_histogram(profile):
    data = gemsxr.generate(profile, {"source.events": 30000})
    hits = np.random.default_rng(1).permutation(data.hits())
    columns = hits["channel"], hits["charge"], hits["time"]
    expected = gemsxr.analyse(data).digest
    assert gemsxr.analyse(gemsxr.Data.from_arrays(*columns, data.settings)).digest == expected
    assert gemsxr.analyse(gemsxr.Data.from_arrays(*columns, profile=profile),
                          data.settings).digest == expected


def test_hits_are_those_that_the_program_exports():
    program("gen", "--profile", "faulty", "--events", 5000, "--truth", "-o", "shot")
    program("export", "shot", "-o", "hits.csv")
    expected, hits = pd.read_csv("hits.csv"), gemsxr.open("shot").hits()
    assert (hits["photon"] == -1).any()
    assert np.array_equal(hits["time"], expected["time"])
    assert sorted(hits.tolist()) == sorted(map(tuple, expected[list(hits.dtype.names)].values))


def test_columns_may_be_lists_floats_or_series():
    data = gemsxr.Data.from_arrays([6, 5], pd.Series([300.0, 100.0], index=[9, 3]), (13, 10))
    result = gemsxr.analyse(data, {"histogram.time_start": 0})
    assert np.argwhere(result.histogram).tolist() == [[0, 6, 10]]


def test_the_largest_values_survive():
    hit = (2**20 - 1, 65535, 2**64 - 1)
    data = gemsxr.Data.from_arrays(*(np.array([value, 0], np.uint64) for value in hit))
    assert data.hits().tolist() == [(0, 0, 0), hit]
    assert pickle.loads(pickle.dumps(data)).settings["dataset.record"] == "wide"


def test_no_hits_are_data_too():
    data = gemsxr.Data.from_arrays([], [], [])
    assert not any(gemsxr.analyse(data).counters.values())
    assert len(data.hits()) == len(gemsxr.clusters(data)) == 0
    assert len(gemsxr.generate("tiny", {"source.events": 0}, truth=True).truth) == 0


@pytest.mark.parametrize("columns, message", [
    (([1, 2], [1], [1]), "one length"),
    (([-1], [1], [1]), r"channel\[0\] is -1"),
    (([2**20], [1], [1]), "from 0 to 1048575"),
    (([1, 1], [1, 65536], [1, 1]), r"charge\[1\] is 65536"),
    (([1], [1], [0.5]), r"time\[0\] is 0.5.* clock ticks"),
    (([1], [np.nan], [1]), "nan"),
    (([1], [1], [2.0**53]), "to 9007199254740991"),
    (([1], [1], np.float32([2**24])), "float32 .* to 16777215"),
    (([1], [1], np.ma.masked_equal([1], 1)), "masked"),
    (([1], [1], np.array([1], "datetime64[s]")), "datetime64"),
    (([[1]], [1], [1]), "one-dimensional"),
    ((["1"], [1], [1]), "numbers")])
def test_a_value_that_a_record_cannot_hold_is_refused(columns, message):
    with pytest.raises(gemsxr.InvalidError, match=message):
        gemsxr.Data.from_arrays(*columns)


def test_records_are_analysed_where_they_lie_and_kept_alive():
    records = np.array([(5, 100, 10)], gemsxr.NARROW)
    data = gemsxr.Data([gemsxr.Stream(records, 64)], {"histogram.channels": 85})
    records["channel"] = 7
    alive = weakref.ref(records)
    histogram = gemsxr.analyse(data).histogram[0]
    del records, data
    gc.collect()
    assert alive() is not None and histogram[71, 2] == 1
    gc.disable()  # no cycle may delay the release of gigabytes
    try:
        del histogram
        assert alive() is None
    finally:
        gc.enable()


def test_arrays_outlive_their_owners_and_cannot_be_written():
    program("gen", "--profile", "tiny", "--truth", "-o", "shot")
    made = gemsxr.generate("tiny", truth=True)
    arrays = [made.truth, made.streams[1].photons, made.streams[0].records[5:],
              gemsxr.open("shot").streams[0].records, gemsxr.analyse(made).histogram,
              gemsxr.clusters(made)]
    before = [array.tolist() for array in arrays]
    del made
    gc.collect()
    gemsxr.analyse(gemsxr.generate("tiny", {"source.seed": 2}, truth=True))
    for array, values in zip(arrays, before):
        assert array.tolist() == values and not array.flags.owndata
        with pytest.raises(ValueError):
            array.flags.writeable = True


@pytest.mark.parametrize("stream, message", [
    (gemsxr.Stream(np.zeros(4, gemsxr.NARROW)[::2], 0), "contiguous"),
    (gemsxr.Stream(np.zeros(11, np.uint8), 0), "NARROW"),
    (gemsxr.Stream(np.zeros(1, gemsxr.NARROW), -1), "first channel -1"),
    (gemsxr.Stream(np.zeros(1, gemsxr.WIDE), 0), "cannot join")])
def test_bad_streams_are_refused(stream, message):
    with pytest.raises(gemsxr.InvalidError, match=message):
        gemsxr.Data([gemsxr.Stream(np.zeros(1, gemsxr.NARROW), 0), stream])


def test_bare_and_truncated_files_open():
    program("gen", "--profile", "tiny", "--truth", "-o", "shot é")
    bare = gemsxr.open("shot é/stream-000.bin", "shot é/stream-001.bin@64")
    assert bare.truth is None
    assert gemsxr.analyse(bare).counters == gemsxr.analyse(gemsxr.open(Path("shot é"))).counters
    short = Path("shot é/stream-001.bin")
    short.write_bytes(short.read_bytes()[:115])
    with pytest.raises(gemsxr.Error, match="10 events and 5 stray bytes"):
        gemsxr.open("shot é")
    with pytest.warns(gemsxr.ResultWarning, match="5 stray bytes"):
        data = gemsxr.open("shot é", allow_truncated=True)
    assert len(data.streams[1].records) == len(data.streams[1].photons) == 10
    np.save("shot é/photons-001.npy", np.zeros(9, np.int64))
    with pytest.warns(gemsxr.ResultWarning), pytest.raises(gemsxr.Error, match="photons-001.npy"):
        gemsxr.open("shot é", allow_truncated=True).hits()
    Path("shot é/truth.npy").unlink()
    with pytest.raises(gemsxr.Error, match="truth.npy"):
        data.truth


@pytest.mark.parametrize("record", [gemsxr.NARROW, gemsxr.WIDE])
def test_opened_records_are_the_file_itself(record):
    np.array([(3, 100, 10)] * 12, record).tofile("a.bin")
    Path("dataset.ini").write_text("[detector]\nchannels_per_card = 512\n[stream 0]\nfile = a.bin")
    data = gemsxr.open("a.bin", wide=True) if record == gemsxr.WIDE else gemsxr.open(".")
    [stream] = data.streams
    assert stream.records.dtype == record and stream.records.tolist() == [(3, 100, 10)] * 12
    with open("a.bin", "r+b") as file:
        file.write(b"\x07")
    assert stream.records["channel"][0] == 7
    wrapped = gemsxr.Data(data.streams, {"detector.channels_per_card": 512})
    assert gemsxr.analyse(wrapped).counters["events"] == 12


def test_a_finaliser_may_use_data():
    script = """import gemsxr
class Holder:
    def __del__(self): print(self.analyse(self.data).counters["events"])
data, holder = gemsxr.generate("tiny"), Holder()
holder.data, holder.analyse = data, gemsxr.analyse"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"100000\n"), done.stderr


def test_lines_may_be_pairs():
    data = gemsxr.generate("tiny", {"source.lines": [(5.9, 88), (6.49, 12)]}, truth=True)
    assert set(data.truth["energy"]) == {5.9, 6.49}


def test_a_calibration_stays_the_one_that_was_named(monkeypatch):
    Path("other").mkdir()
    Path("gains.csv").write_text("channel,gain,mask\n5,1,1\n")
    Path("other/gains.csv").write_text("channel,gain,mask\n5,1,0\n")
    data = gemsxr.Data.from_arrays([5], [100], [10], {"dataset.calibration": "gains.csv"})
    monkeypatch.chdir("other")
    assert gemsxr.analyse(data).masked == 1
