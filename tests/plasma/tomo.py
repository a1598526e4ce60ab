"""tomo.py GEMSXR CASE: holds `gemsxr tomo` against plasmas that are integrated here, by numpy."""
import subprocess
import sys

import h5py
import numpy as np

GEMSXR = sys.argv[1]
SHAPES = {
    "peaked": lambda rho, x: np.exp(-rho**2 / 0.25),
    "hollow": lambda rho, x: np.exp(-(rho - 0.45)**2 / 0.08),
    "crescent": lambda rho, x: np.exp(-(rho - 0.45)**2 / 0.08) * (1 + 0.7 * x),
}
CAMERAS = np.s_[:85], np.s_[85:]
random = np.random.default_rng(1)


def gemsxr(arguments, status=0):
    done = subprocess.run([GEMSXR, *arguments.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


def emissivity(shape, r, z):
    x = (r - 2.5) / 0.45
    rho = np.hypot(x, z / 0.63)
    return SHAPES[shape](rho, x) * np.maximum(1 - rho**2, 0)


def built_in_lines():
    gemsxr("gen --profile two-cameras --set source.events=10 -o set --force")
    return np.loadtxt("set/lines.csv", delimiter=",", skiprows=1)


def save_lines(lines):
    np.savetxt("lines.csv", lines, "%.15g", ",", header="channel,r0,z0,r1,z1,etendue", comments="")


def expect(shape):
    """Each channel's counts, with etendues that give each camera 100,000. It writes lines.csv."""
    lines = built_in_lines()
    _, r0, z0, r1, z1, etendue = lines.T[:, :, None]
    way = (np.arange(2000) + 0.5) / 2000
    along = emissivity(shape, r0 + way * (r1 - r0), z0 + way * (z1 - z0))
    counts = (along * etendue * np.hypot(r1 - r0, z1 - z0)).mean(1)
    for camera in CAMERAS:
        lines[camera, 5] *= 1e5 / counts[camera].sum()
        counts[camera] *= 1e5 / counts[camera].sum()
    save_lines(lines)
    return counts


def reconstruct(shape, counts, options=""):
    """The median L2 error, the median error of the total, and the share of poor frames."""
    np.save("h.npy", random.poisson(counts, (30, len(counts)))[:, :, None].astype(np.uint32))
    gemsxr(f"tomo h.npy --lines lines.csv -o t.h5 {options}")
    with h5py.File("t.h5") as file:
        true = emissivity(shape, file["r"][:], file["z"][:][:, None])
        errors = np.linalg.norm(file["emissivity"][:, 0] - true, axis=(1, 2))
        found = (np.median(errors) / np.linalg.norm(true),
                 np.median(abs(file["total"][:] / (true.sum() * 0.02**2) - 1)),
                 file["poor"][:].mean())
    print(shape, options, "error %.4f, total %.4f, poor %.2f" % found)
    return found


def accuracy():
    for shape, bound in ("peaked", 0.03), ("hollow", 0.03), ("crescent", 0.065):
        error, total, poor = reconstruct(shape, expect(shape))
        assert error <= bound and total <= 0.01 and poor == 0


def faults():
    dead = [20, 41, 42, 43, 60, 110, 125, 138, 150, 165]
    with open("masks.csv", "w") as file:
        file.write("channel,mask\n" + "".join(f"{channel},1\n" for channel in dead))
    for shape in SHAPES:
        counts = expect(shape)
        for gain in 0.9, 1.1:
            error, _, poor = reconstruct(shape, counts * np.where(np.arange(192) < 85, gain, 1))
            assert error < 0.08 and poor == 1
        counts[dead] = 0.5
        error, _, poor = reconstruct(shape, counts)
        assert error < 0.08 and poor == 0
        counts[dead] = 1e6
        error, _, poor = reconstruct(shape, counts, "--calibration masks.csv")
        assert error < 0.08 and poor == 0
        lines = np.loadtxt("lines.csv", delimiter=",", skiprows=1)
        lines[dead[:5], 5] = 0
        save_lines(np.delete(lines, dead[5:], 0)[::-1])
        error, _, poor = reconstruct(shape, counts)
        assert error < 0.08 and poor == 0


def files():
    """Data, and both kinds of histogram, give one tomogram of the generator's plasma."""
    gemsxr("gen --profile two-cameras --set source.events=1.5e6 --set source.sawtooth_period=0 "
           "--set source.emissivity=crescent --set histogram.subdivisions=2 -o set")
    gemsxr("run set -o h.h5")
    gemsxr("run set -o h.npy")
    images = []
    for source in "set", "h.h5 --lines two-cameras", "h.npy --profile set/dataset.ini":
        gemsxr(f"tomo {source} --bands 0,4,20 -o t.h5")
        with h5py.File("t.h5") as file:
            images.append(file["emissivity"][:2])
            r, z, core = file["r"][:], file["z"][:][:, None], file["core"][0]
            assert [axis.label for axis in file["emissivity"].dims] == ["time", "band", "z", "r"]
            assert list(file["band_edges"]) == [0, 4, 20] and file["centroid_r"][0, 0] > 2.52
    assert np.array_equal(images[0], images[1]) and np.array_equal(images[0], images[2])
    inside = np.hypot((r - 2.5) / 0.45, z / 0.63) < 0.3
    assert np.allclose(core, images[0][0][:, inside].sum(1) * 0.02**2, rtol=1e-3)
    found, true = images[0][0].sum(0), emissivity("crescent", r, z)
    assert np.linalg.norm(found * true.sum() / found.sum() - true) < 0.1 * np.linalg.norm(true)
    gemsxr("plot t.h5 --energy 4:20 --time 0:1 -o t.svg")
    assert "from 4 to 20 keV" in open("t.svg").read()
    assert "selects no slice" in gemsxr("plot t.h5 --time 5:6 -o t.svg", 2)


def histograms_keep_their_facts():
    save_lines(built_in_lines())
    gemsxr("gen --profile two-cameras --duration 2.5ms --set detector.sight=lines.csv -o own")
    gemsxr("run own --set histogram.time_width=1ms -o h.h5")
    assert "give them with --lines" in gemsxr("tomo h.h5 -o t.h5", 2)
    assert "its own axes" in gemsxr("tomo h.h5 --set histogram.time_width=2ms -o t.h5", 2)
    with h5py.File("h.h5", "r+") as file:
        rows = file["slices"][:]
        rows["flags"][1] = 1
        file["slices"][:] = rows
    warnings = gemsxr("tomo h.h5 --profile own/dataset.ini -o t.h5")
    assert "1 slices may lack events" in warnings and "only 50 % of the last slice" in warnings
    with h5py.File("t.h5") as file:
        assert np.allclose(file["time"], [0.5e-3, 1.5e-3, 2.5e-3])
        assert list(file["poor"][:, 0]) == [0, 1, 0]


def bad_input():
    np.save("h.npy", np.zeros((2, 192, 3), np.uint32))
    gemsxr("tomo h.npy --lines two-cameras --set plasma.height=-0.1 -o t.h5")
    with h5py.File("t.h5") as file:
        assert not any(file[name][:].any() for name in ("emissivity", "total", "core", "poor"))
        assert np.allclose(file["centroid_z"], -0.1) and np.isclose(file["z"][:].mean(), -0.1)
    gemsxr("plot t.h5 -o t.png")
    good = "channel,r0,z0,r1,z1,etendue\n0,2.5,1,2.5,-1,1\n"
    for text, message in (
            (good + "1,2.5,x,2.6,-1,1\n", "bad.csv:3"),
            (good + "1,2.5,1,2.6,-1,-1\n", "bad.csv:3"),
            (good + "0,2.5,1,2.6,-1,1\n", "bad.csv:3: channel 0 has a line already"),
            (good + "1,2.5,1,2.5,1,1\n", "bad.csv:3: the line begins where it ends"),
            (good.replace("2.5", "2500"), "are the lines in metres?"),
            (good.replace("\n0,", "\n500,"), "no line of sight is of the histogram's channels"),
            (good.replace("etendue", "gain"), "etendue")):
        with open("bad.csv", "w") as file:
            file.write(text)
        assert message in gemsxr("tomo h.npy --lines bad.csv -o u.h5", 1), text
    assert "give them with --lines" in gemsxr("tomo h.npy -o u.h5", 2)
    assert "at most 20000" in gemsxr(
        "tomo h.npy --lines two-cameras --set tomography.pixel=0.001 -o u.h5", 2)


globals()[sys.argv[2]]()
