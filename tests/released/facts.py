"""facts.py BUILD CASE: prints what the programs in the folder BUILD do, one fact a line.

It works in the current folder, and uses only what users see. README.md says what it is for."""

import csv
import hashlib
import json
import os
import pathlib
import re
import shutil
import struct
import subprocess
import sys

import h5py
import numpy as np
import zmq

BUILD, CASE = pathlib.Path(sys.argv[1]), sys.argv[2]
PATIENCE = 120
COMMANDS = "gen import export calibrate run serve replay retune score bench plot compare plan info"
PROFILES = "reference wide pileup endless tiny fe55 sawtooth tungsten faulty"
SERVE = "serve --cards 2 --listen ipc://cards --profile shot/dataset.ini --until-end --timeout 60s"


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, f"{words}: {done.stderr}"
    return done.stdout


def gemsxr(line):
    return run(BUILD / "gemsxr", *line.split())


def answer(line):
    return json.loads(gemsxr(f"{line} --json"))


def digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def leaves(path, value):
    """Every value in some JSON, with its path. The members of a list share one path."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(f"{path}.{key}", inner)
    elif isinstance(value, list) and any(isinstance(inner, dict) for inner in value):
        for inner in value:
            yield from leaves(f"{path}[]", inner)
    else:
        yield path, value


def print_values(name, value):
    for path, leaf in leaves(name, value):
        print(path, "=", json.dumps(leaf))


def print_keys(name, value):
    """A null depends on the host, so it promises nothing."""
    kinds = {bool: "flag", int: "number", float: "number", str: "text", list: "list"}
    for path, leaf in leaves(name, value):
        if leaf is not None and ".settings." not in path:
            print(path, "is", kinds[type(leaf)])


def print_result(name, line):
    result = answer(f"run {line}")
    print(name, "gives", result["shape"], result["digest"], "of", result["counters"]["events"])


def print_options(name, usage):
    """The letters of the short flags stand together, as in [-?V]."""
    for letters in re.findall(r"\[-([^-\s\]]+)\]", usage):
        for letter in letters:
            print(name, f"-{letter}")
    for option, takes in re.findall(r"\[(-\w(?= )|--[\w-]+)([ =]?)", usage):
        if option not in ("--help", "--usage", "--version"):
            print(name, option + (" VALUE" if takes else ""))


def print_array(name, array):
    for field in array.dtype.names or [None]:
        column = np.ascontiguousarray(array[field] if field else array)
        print(f"{name}.{field}" if field else name, "holds", column.dtype, column.shape,
              digest(column.tobytes()))


def print_hdf5(name, path):
    def describe(inner, item):
        if isinstance(item, h5py.Dataset):
            print_array(f"{name}/{inner}", item[...])
        for key, value in item.attrs.items():
            if key == "versions":
                print_values(f"{name}/{inner}@{key}", json.loads(value))
            elif inner != "settings" and not key.endswith(("gemsxr_version", "_LIST")):
                print(f"{name}/{inner}@{key} =", np.asarray(value).tolist())

    with h5py.File(path) as file:
        describe("", file)
        file.visititems(describe)
        print(f"{name}/settings@packs.max_gap =", file["settings"].attrs["packs.max_gap"])


def record(send, options=""):
    """Gives the server's totals, and what `send` returned."""
    words = [BUILD / "gemsxr", *f"{SERVE} {options}".split(), "--json", "-o", "live.h5"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as server:
        try:
            sent = send()
            totals = server.communicate(timeout=PATIENCE)[0]
        finally:
            server.kill()
    assert server.returncode == 0
    return json.loads(totals), sent


def options():
    for command in COMMANDS.split():
        print_options(command, gemsxr(f"{command} --usage"))
    host = answer("info")
    for kind in "backends", "sweeps":
        for entry in host[kind]:
            print(kind, "include", entry["name"])


def mpi():
    print_options("gemsxr-mpi", run(BUILD / "gemsxr-mpi", "--usage"))
    for split in "time", "cards":
        result = json.loads(run(BUILD / "gemsxr-mpi", "shot", "--split", split, "--json"))
        print_values(split, result)


def settings():
    defaults = answer("info --keys")
    for key in re.findall(r"^\w+\.\w+", gemsxr("info --keys"), re.M):
        print(key, "=", json.dumps(defaults.get(key)))


def profiles():
    reference = answer("info --keys --profile reference")
    for name in PROFILES.split():
        for key, value in answer(f"info --keys --profile reference --profile {name}").items():
            if value != reference.get(key) or key == "source.events":
                print(name, key, "=", value)
        # The influx of tungsten begins after about a million events.
        gemsxr(f"gen --profile {name} --events {'15e5' if name == 'tungsten' else '2e5'} -o {name}")
        streams = sorted(pathlib.Path(name).glob("stream-*.bin"))
        print(name, "bytes", digest(b"".join(stream.read_bytes() for stream in streams)))
        print_result(name, name)
        shutil.rmtree(name)


def keys():
    print_keys("host", {**answer("info"), "gpu": None})
    print_keys("info", answer("info shot --verify"))
    print_keys("score", answer("score shot"))
    print_keys("plan", answer("plan --from result.json --profile tiny"))
    gemsxr("bench shot --backend cpu --samples 1 -o new.json -o new.csv")
    result = json.loads(pathlib.Path("new.json").read_text())
    result["context"]["gpu"] = None
    print_keys("bench", result)
    with open("new.csv") as table:
        for column in next(csv.reader(table)):
            print("bench.csv has", column)
    totals, sent = record(lambda: answer("replay shot --to ipc://cards --flat-out"))
    print_keys("serve", totals)
    print_keys("replay", sent)


def data_set():
    print("input digest", answer("info shot --verify")["digest"])
    print_values("run", answer("run shot"))
    print_result("a stored profile", "shot --profile profile.ini")
    print_result("stored gains", "shot --calibration gains.csv")
    score = answer("score shot")
    print("score finds", score["found"], "of", score["photons"], "with", score["fakes"], "fakes")
    print("events and their photons", digest(gemsxr("export shot").encode()))


def tables():
    for kind in "csv", "npy", "h5":
        gemsxr(f"import events.{kind} --profile shot/dataset.ini --clock 80MHz -o {kind}")
        print_result(f"events.{kind}", kind)
    score = answer("score shot --clusters clusters.csv")
    print("clusters.csv finds", score["found"], "with", score["fakes"], "fakes")


def outputs():
    gemsxr("run shot -o new.h5 --clusters clusters.npy")
    gemsxr("run shot -o new.npy")
    gemsxr("export shot -o events.npy")
    print_hdf5("histogram.h5", "new.h5")
    for name in "new.npy", "clusters.npy", "events.npy":
        print_array(name, np.load(name))


def figures():
    def draw(source):
        gemsxr(f"plot {source} --keep -o figure.svg")
        return pathlib.Path("figure.svg.dat").read_text()

    gemsxr("run shot -o same.npy")
    gemsxr("run shot --calibration gains.csv -o other.npy")
    same, other = (draw(f"{name}.npy --profile shot/dataset.ini") for name in ("same", "other"))
    for source in "histogram.h5", "recording.h5", "histogram.npy --profile shot/dataset.ini":
        print(source, "is drawn from its own bins:", draw(source) == same != other)


def result():
    gemsxr("plot result.json -o result.svg")
    print("medians:", *gemsxr("compare result.json result.json").splitlines()[1].split()[1:3])
    gemsxr("bench --rerun result.json -o again.json")
    again = json.loads(pathlib.Path("again.json").read_text())["benchmarks"]
    again = [row for row in again if row["run_type"] == "iteration"]
    print("a rerun has", len(again), "rows of", again[0]["input_digest"], again[0]["digest"])


def wire():
    def send():
        with zmq.Context() as network:
            cards = [network.socket(zmq.DEALER) for _ in range(2)]
            for number, card in enumerate(cards):
                card.rcvtimeo, card.linger = PATIENCE * 1000, 0
                card.connect("ipc://cards")
                records = pathlib.Path(f"shot/stream-00{number}.bin").read_bytes()
                header = struct.pack("<4sHHIIQQ", b"GEMC", 1, 3, number, 8 * number, 7, 0)
                card.send_multipart([header + records[-8:], records])
            for card in cards:
                print("receipt", *(frame.hex() or "taken" for frame in card.recv_multipart()))
                card.close()

    record(send)
    print_hdf5("recording", "live.h5")


def formats():
    """What an older release must go on reading."""
    gemsxr("gen --profile tiny --set detector.channels_per_card=256 --events 1000 -o made")
    gemsxr("import events.csv --clock 80MHz -o imported")
    for name in "made", "imported":
        print(name, "dataset.ini", digest(pathlib.Path(name, "dataset.ini").read_bytes()))
    gemsxr("export shot --columns channel,card_channel -o channels.npy")
    print_array("channels.npy", np.load("channels.npy"))
    gemsxr("bench shot --backend cpu --samples 1 -o new.json")
    context = json.loads(pathlib.Path("new.json").read_text())["context"]
    print("result format", context["format"], "with", len(context["settings"]), "settings")

    for number, command in enumerate(("replay shot", "retune --calibration gains.csv")):
        with zmq.Context() as network, network.socket(zmq.ROUTER) as server:
            server.rcvtimeo, server.linger = PATIENCE * 1000, 0
            server.bind(address := f"ipc://mock{number}")
            with subprocess.Popen([BUILD / "gemsxr", *command.split(), "--to", address]) as client:
                frames = server.recv_multipart()
                client.kill()
            print(command, "sends", [frames[1][:6].hex(), *map(digest, frames[2:])])

    replay = "replay shot --to ipc://cards --flat-out --batch 11"
    record(lambda: gemsxr(replay), "--calibration gains.csv")
    with h5py.File("live.h5") as file:
        print("calibration digest", json.loads(file["slices"].attrs["versions"])[0]["calibration"])


def libraries():
    for name in "libgemsxr", "libgemsxr-gen":
        library = max(BUILD.glob(f"{name}.so.*.*"), key=os.path.getmtime)
        os.symlink(library, f"{name}.so.0")
        for symbol in re.findall(r" T (\w+)", run("nm", "-D", "--defined-only", library)):
            print(name, "exports", symbol)
    environment = {**os.environ, "LD_LIBRARY_PATH": "."}
    said = run(BUILD / "released-client", "shot", env=environment)
    assert said == run(BUILD / "rebuilt-client", "shot", env=environment)
    print(said, end="")


shutil.copytree(pathlib.Path(__file__).parent / "files", ".", dirs_exist_ok=True)
globals()[CASE]()
