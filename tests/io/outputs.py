"""Opens the outputs that tests/io/readers.c made, as users of numpy and h5py would."""

import json

import h5py
import numpy as np

with open("run.json") as text:
    run = json.load(text)
with open("info.json") as text:
    info = json.load(text)

with h5py.File("shot.h5") as file:
    histogram = file["histogram"]
    assert histogram.dtype == np.uint32 and histogram.compression == "gzip"
    assert list(histogram.shape) == run["shape"]
    assert np.array_equal(histogram[:], np.load("shot.npy"))
    axes = [("time", "s", 0.005, 0.01), ("position", "channel", 0, 1), ("energy", "keV", 0.05, 0.1)]
    for dimension, bins, (name, unit, first, step) in zip(histogram.dims, histogram.shape, axes):
        assert dimension.label == name and dimension[0].attrs["units"] == unit
        assert np.allclose(dimension[0][:], first + step * np.arange(bins))
    assert dict(file["counters"].attrs) == {**run["counters"], "masked": 0}
    assert file["settings"].attrs["packs.max_gap"] == "3"
    slices = file["slices"][:]
    assert list(slices["start"]) == [800000 * i for i in range(run["shape"][0])]
    assert {name: slices[name].sum() for name in run["counters"]} == run["counters"]
    assert not slices["flags"].any() and file.attrs["last_time"] == int(info["last_time"])
    assert file.attrs["digest"] == run["digest"]
    assert file.attrs["input_digest"] == info["digest"]

events, truth, clusters = (np.load(f"{name}.npy") for name in ("events", "shot/truth", "clusters"))
assert len(events) == run["counters"]["events"]
assert np.all(events["time"][1:] >= events["time"][:-1])
assert truth.dtype.names == ("time", "position", "energy", "events")
assert np.array_equal(np.bincount(events["photon"], minlength=len(truth)), truth["events"])
assert len(clusters) == run["counters"]["clusters"] and clusters["size"].sum() == len(events)
with h5py.File("events.h5") as file:
    for name in events.dtype.names:
        assert np.array_equal(file["events"][name], events[name])
