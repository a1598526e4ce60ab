"""commands.py GEMSXR CASE: uses serve, replay and retune by their manual, in the current folder."""

import http.client
import json
import os
import pathlib
import re
import resource
import signal
import struct
import subprocess
import sys
import time

import h5py
import numpy as np
import zmq

GEMSXR, CASE = sys.argv[1:]
PATIENCE = 60
PROFILE = "--profile shot/dataset.ini"
children = []
network = zmq.Context()
network.setsockopt(zmq.LINGER, 0)
network.setsockopt(zmq.RCVTIMEO, PATIENCE * 1000)


def start(words, **options):
    children.append(subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options))
    return children[-1]


def gemsxr(line, status=0):
    done = subprocess.run([GEMSXR, *line.split()], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status and "Sanitizer" not in done.stderr, done.stderr
    return done.stdout if status == 0 else done.stderr


def offline(options=""):
    gemsxr(f"run shot -o offline.npy {options}")
    return np.load("offline.npy")


class Server:
    """Its ports are free ones on loopback."""

    def __init__(self, line, **options):
        line = f"serve --json --listen * --metrics * --timeout {PATIENCE}s {line}"
        self.process = start([GEMSXR, *line.split()], stderr=subprocess.PIPE, **options)
        self.log, self.at = "", {}
        while "listen" not in self.at:
            line = self.process.stderr.readline()
            assert line, self.log
            self.log += line
            self.at.update(re.findall(r"gemsxr: (\w+) at (\S+)", line))
        assert all(re.match(r"tcp://127\.0\.0\.1:\d+$|ipc://", at) for at in self.at.values())

    def replay(self, line="shot --flat-out", status=0):
        return gemsxr(f"replay {line} --to {self.at['listen']}", status)

    def metrics(self):
        link = http.client.HTTPConnection(self.at["metrics"][len("tcp://"):], timeout=PATIENCE)
        link.request("GET", "/metrics")
        text = link.getresponse().read().decode()
        families = re.findall(r"^# TYPE (\w+) (?:counter|gauge|histogram)$", text, re.M)
        values = {}
        for line in re.findall(r"^[^#].*", text, re.M):
            name, value = re.fullmatch(r'gemsxr_(\w+(?:\{\w+="[^"]+"\})?) (\S+)', line).groups()
            assert line.startswith(tuple(families))
            values[name] = float(value)
        return values

    def await_metric(self, name, least=1):
        deadline = time.monotonic() + PATIENCE
        while (values := self.metrics())[name] < least:
            assert time.monotonic() < deadline, name
        return values

    def subscribe(self, form, queue=0):
        socket = network.socket(zmq.SUB)
        socket.rcvhwm = queue
        socket.connect(self.at["publish"])
        socket.subscribe(form)
        self.await_metric(f'subscribed{{form="{form}"}}')
        return socket

    def finish(self, status=0):
        printed, complained = self.process.stdout.read(), self.process.stderr.read()
        self.log += complained
        assert self.process.wait(PATIENCE) == status and "Sanitizer" not in self.log, self.log
        return json.loads(printed or "null")

    def stop(self, status=0):
        self.process.terminate()
        return self.finish(status)


def receive(socket):
    _, header, body = socket.recv_multipart()
    return json.loads(header), body


def incidents(totals):
    return {kind for kind, count in totals["incidents"].items() if count}


def recording():
    with h5py.File("live.h5") as file:
        return file["histogram"][:], file["slices"][:]


def start_the_manuals_subscriber(server):
    manual = (pathlib.Path(__file__).parents[2] / "docs/live.md").read_text()
    code = re.search(r"```python\n(.*?)```", manual, re.S)[1]
    assert code.count("\n") <= 10
    watcher = start([sys.executable, "-c", code, server.at["publish"]])
    server.await_metric('subscribed{form="dense"}')
    return watcher


def every_output_equals_the_offline_run():
    run = json.loads(gemsxr("run shot --json"))
    expected = offline()
    server = Server(f"--cards 2 {PROFILE} --publish * --bands 2,4,8 -o live.h5")
    watcher = start_the_manuals_subscriber(server)
    sparse, bands = server.subscribe("sparse"), server.subscribe("bands")
    sent = json.loads(server.replay("shot --flat-out --batch 20KiB --json"))

    metrics = server.await_metric("slices_total", len(expected) - 1)
    assert metrics["latency_seconds_count"] == metrics['latency_seconds_bucket{le="+Inf"}']
    assert 0 < metrics["latency_max_seconds"] <= metrics["latency_seconds_sum"]
    assert metrics['analysed_total{counter="accepted"}'] == expected[:-1].sum()
    server.await_metric('received_bytes_total{card="1"}', os.path.getsize("shot/stream-001.bin"))
    totals = server.stop()
    assert totals["digest"] == run["digest"] and not incidents(totals)
    assert totals["counters"] == {**run["counters"], "masked": 0}
    assert sent["bytes"] == 11 * run["counters"]["events"]

    histogram, rows = recording()
    assert np.array_equal(histogram, expected) and not rows["flags"].any()
    for number, bins in enumerate(expected):
        brightest = bins.sum(axis=1).argmax()
        assert watcher.stdout.readline() == f"{number} {bins.sum()} {brightest} []\n"
        header, body = receive(sparse)
        assert header["number"] == number and header["start"] == str(80000 * number)
        assert header["counters"] == {name: rows[name][number] for name in run["counters"]}
        index, counts = np.frombuffer(body, "<u4").reshape(-1, 2).T
        assert np.array_equal(index, np.flatnonzero(bins)) and all(counts == bins.flat[index])
        header, body = receive(bands)
        sums = np.frombuffer(body, "<u8").reshape(header["shape"])
        assert header["edges"] == [20, 40, 80]
        assert np.array_equal(sums.T, [bins[:, 20:40].sum(axis=1), bins[:, 40:80].sum(axis=1)])


def generated_data_need_no_profile():
    server = Server("--cards 2 --until-end -o live.h5")
    sent = json.loads(server.replay("--profile tiny --gbits 0.2 --json"))
    totals = server.finish()
    assert "detector.channels is not set, so it is taken as 128" in server.log
    assert sent["seconds"] >= sent["bytes"] * 8 / 0.2e9 and not incidents(totals)
    expected = offline("--set histogram.channels=128 --set histogram.time_width=10ms "
                       "--set histogram.time_start=auto")
    assert np.array_equal(recording()[0], expected)


def a_sender_is_killed_and_restarted():
    server = Server(f"--cards 2 {PROFILE} -o live.h5")
    sender = start([GEMSXR, "replay", "shot", "--speed", "0.001", "--to", server.at["listen"]])
    server.await_metric('received_bytes_total{card="1"}', 110)
    sender.kill()
    assert sender.wait() == -signal.SIGKILL
    server.replay()
    totals = server.stop()
    assert {"restart", "late"} <= incidents(totals) and "card 1 has a new sender" in server.log
    histogram, rows = recording()
    assert np.array_equal(histogram, offline()) and any(rows["flags"] & 0b10)
    with h5py.File("live.h5") as file:
        assert file["dropped_events"].attrs["late"] == totals["dropped_events"]["late"] >= 10
        assert file["incidents"].attrs["restart"] == totals["incidents"]["restart"] >= 2


def changes_take_effect_at_their_slices():
    pathlib.Path("gains.csv").write_text("channel,gain,mask\n40,1.5,0\n70,1,1\n")
    server = Server(f"--cards 2 {PROFILE} --control * -o live.h5")
    retune = f"retune --to {server.at['control']}"
    cut, gains = "--set clusters.max_size=3", "--calibration gains.csv"
    assert gemsxr(f"{retune} {gains} --slice 5") == "version 1 takes effect at slice 5\n"
    assert "above clusters.max_size" in gemsxr(f"{retune} --set clusters.min_size=7", 2)
    gemsxr(f"{retune} {cut} --slice 10")
    control = network.socket(zmq.REQ)
    control.connect(server.at["control"])
    for frames in ([b"{"], [b'{"format": 1, "cuts": {"histogram.channels": "1"}}'],
                   [b'{"format": 1, "slice": -1}'], [b'{"format": 1}', b"\xff" * 4]):
        control.send_multipart(frames)
        assert control.recv_json()["status"] == 2
    control.send_multipart([b'{"format": 1, "slice": 15}', b""])
    assert control.recv_json() == {"format": 1, "slice": 15, "version": 3}
    server.replay()
    finished = server.await_metric("slices_total", 20)["slices_total"]
    assert int(gemsxr(f"{retune} --set packs.max_gap=9").split()[-1]) > finished
    assert server.stop()["counters"]["masked"] > 0

    histogram, rows = recording()
    for version, options in enumerate(("", gains, f"{gains} {cut}", cut)):
        part = slice(5 * version, 5 * version + 5)
        assert all(rows["version"][part] == version)
        assert np.array_equal(histogram[part], offline(options)[part])
    with h5py.File("live.h5") as file:
        versions = json.loads(file["slices"].attrs["versions"])
    assert [bool(version["calibration"]) for version in versions[:4]] == [False, True, True, False]
    assert versions[2]["slice"] == 10 and versions[2]["cuts"]["clusters.max_size"] == "3"


def a_stalled_subscriber_holds_up_nobody():
    server = Server(f"--cards 1 {PROFILE} --publish ipc://slices --publish-queue 2MiB")
    stalled, prompt = server.subscribe("dense", queue=1), server.subscribe("bands")
    card = network.socket(zmq.DEALER)
    card.connect(server.at["listen"])
    for number in range(100):
        card.send(struct.pack("<4sHHIIQQQ", b"GEMC", 1, 0, 0, 0, 7, number, 80000 * (number + 1)))
        assert receive(prompt)[0]["number"] == number
    assert server.metrics()['incidents_total{kind="slow_subscriber"}'] >= 1
    stalled.close()
    server.stop()
    assert "slow_subscriber: one misses slices from" in server.log


def a_slow_disk_costs_flagged_slices():
    narrow = "--set histogram.time_width=1000 --set histogram.charge_bins=20"
    narrow += " --set histogram.charge_width=400"
    server = Server(f"--cards 2 {PROFILE} {narrow} --disk-queue 1 -o live.h5")
    server.replay()
    totals = server.stop()
    (histogram, rows), expected = recording(), offline(narrow)
    lost = rows["flags"] == 1 << 12
    assert incidents(totals) == {"unrecorded"} and totals["incidents"]["unrecorded"] == lost.sum()
    assert totals["counters"]["accepted"] == expected.sum()
    assert np.array_equal(histogram[~lost], expected[~lost]) and not histogram[lost].any()
    assert np.array_equal(rows["start"], 1000 * np.arange(len(expected)))


def a_full_disk_leaves_no_file():
    server = Server(f"--cards 2 {PROFILE} --publish * -o live.h5",
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)))
    bands = server.subscribe("bands")
    server.replay()
    server.stop(1)
    assert "cannot write live.h5" in server.log and os.listdir() == ["shot"]
    assert all(line.startswith("gemsxr: ") for line in server.log.splitlines()), server.log
    assert [receive(bands)[0]["number"] for _ in range(20)] == list(range(20))


def mistakes_are_named():
    server = Server(f"--cards 1 {PROFILE} --publish ipc://slices")
    assert "card 1, and --cards is 1" in server.replay(status=1)
    assert "in use" in gemsxr(f"serve --cards 1 --listen {server.at['listen']}", 1)
    assert "in use" in gemsxr("serve --cards 1 --listen ipc://slices", 1)
    assert "does not answer like" in gemsxr("replay shot --to ipc://slices", 1)
    server.replay("shot --only 0 --speed 100")
    assert "raise histogram.channels" in server.replay("shot/stream-001.bin@257 --flat-out", 1)
    assert server.stop()["counters"]["events"] == os.path.getsize("shot/stream-000.bin") / 11
    Server("--cards 1 --publish ipc://slices").stop()


try:
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("it took too long"))
    signal.alarm(2 * PATIENCE)
    gemsxr("gen --profile tiny -o shot")
    globals()[CASE]()
finally:
    for child in children:
        child.kill()
