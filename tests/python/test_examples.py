import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import PROJECT, program


def run(script, *arguments):
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True,
                          timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_fitted_temperature_is_the_generated_one():
    printed = run(PROJECT / "examples/temperature.py")
    pairs = re.findall(r"generated (\S+) keV, fitted (\S+)", printed)
    assert len(pairs) == 3
    for generated, fitted in pairs:
        assert float(fitted) == pytest.approx(float(generated), rel=0.05)


def test_a_clusterer_by_time_alone_loses_the_photons_that_meet():
    printed = run(PROJECT / "examples/own_clusterer.py")
    slow, usual, fast = map(float, re.findall(r"found (\S+)%", printed))
    assert slow > 97 and 80 < usual < 92 and fast < 35
    # Where photons hardly meet, this clusterer is gemsxr's.
    ours = program("score", "--profile", "tiny", "--set", "source.photon_rate=1e5", "--by-origin",
                   "--json")
    resolution = float(re.findall(r"resolution (\S+)", printed)[0])
    assert resolution == pytest.approx(ours["position_resolution"], rel=0.1)


def test_a_sweep_is_plotted():
    program("bench", "--profile", "tiny", "--backend", "cpu", "--axis", "threads=1,2", "--samples",
            3, "-o", "threads.json")
    printed = run(PROJECT / "examples/plot_sweep.py", "threads.json", "threads", "threads.svg")
    assert re.search(r"^1 +\d+\.\d\n2 +\d+\.\d$", printed, re.M)
    assert "million events a second" in Path("threads.svg").read_text()


def test_the_manual_s_code_runs():
    """All of it as one script, but for the subscriber, which needs a server."""
    page = (PROJECT / "docs/python.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.S)
    program("gen", "--profile", "tiny", "-o", "shot")
    program("run", "shot", "-o", "shot.h5")
    program("bench", "shot", "--backend", "cpu", "--axis", "threads=1,2", "--samples", 3, "-o",
            "threads.json")
    Path("manual.py").write_text("\n".join(block for block in blocks if "subscribe" not in block))
    promised = re.findall(r"# prints (.*)", page)
    assert promised and set(promised) <= set(run("manual.py").splitlines())
