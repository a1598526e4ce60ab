"""commands.py GEMSXR CASE: uses serve, replay and retune by their manual, in the current folder."""

import http.client
import io
import json
import os
import pathlib
import re
import resource
import signal
import socket as sockets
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
LOCAL = r"(tcp|http)://(127\.0\.0\.1|\[::1\]):\d+/?$|ipc://"
SKIPPED = 77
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
        assert all(re.match(LOCAL, at) for at in self.at.values())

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


def card_header(sequence, clock, flags=0, epoch=7, card=0):
    return struct.pack("<4sHHIIQQQ", b"GEMC", 1, flags, card, 64 * card, epoch, sequence, clock)


def recording(name="live.h5"):
    with h5py.File(name) as file:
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


def write_pads() -> None:
    """Two cards of 256 x 256 pads. Each photon fires a pad and its right and lower neighbours."""
    pathlib.Path("pads").mkdir()
    random = np.random.default_rng(1)
    for card in range(2):
        records = np.zeros((3000, 3), "<u2,<u2,<u8")
        records["f0"] = random.integers(0, 65000, (3000, 1)) + [0, 1, 256]
        records["f1"] = random.integers(100, 200, (3000, 1)) * [3, 1, 1]
        records["f2"] = np.arange(3000)[:, None] * 10 + [0, 1, 2]
        records.tofile(f"pads/{card}.bin")
    pathlib.Path("pads/dataset.ini").write_text(
        "[dataset]\nformat = 2\nrecord = wide\n[clusters]\nrule = local\n"
        "[readout]\nlayout = square\ncolumns = 256\n"
        "[histogram]\nchannels = 131072\ngroup = 32\ntime_start = 0\ntime_width = 5000\n"
        "[stream 0]\nfile = 0.bin\n[stream 1]\nfile = 1.bin\nfirst_channel = 65536\n")


def wide_pads_are_served_and_retuned():
    write_pads()
    masks = "".join(f"{channel},1\n" for channel in range(100000, 110000))
    pathlib.Path("gains.csv").write_text("channel,mask\n" + masks)
    server = Server("--cards 2 --profile pads/dataset.ini --publish * --control *")
    dense, retune = server.subscribe("dense"), f"retune --to {server.at['control']}"
    cut, gains = "--set clusters.min_size=3", "--calibration gains.csv"
    gemsxr(f"{retune} {gains} --slice 2")
    gemsxr(f"{retune} {cut} --profile pads/dataset.ini --slice 4")
    pathlib.Path("other.ini").write_text("[readout]\nlayout = hexagonal\n")
    assert "readout.layout cannot change" in gemsxr(f"{retune} {cut} --profile other.ini", 2)
    assert "clusters.rule cannot change" in gemsxr(f"{retune} --set clusters.rule=pack", 2)
    server.replay("pads --flat-out --batch 5KiB")
    assert not incidents(server.stop())

    expected = []
    for options in "", gains, f"{gains} {cut}":
        gemsxr(f"run pads -o offline.npy {options}")
        expected.append(np.load("offline.npy").reshape(6, -1))
    assert expected[0][4].sum() > expected[1][4].sum() > expected[2][4].sum() > 0
    for number in range(6):
        header, body = receive(dense)
        assert (header["y_bins"], header["x_bins"], header["shape"]) == (16, 8, [128, 200])
        assert header["version"] == number // 2 and header["counters"]["packs"] == 0
        assert np.array_equal(np.frombuffer(body, "<u4"), expected[number // 2][number])

    narrow = Server(f"--cards 2 {PROFILE}")
    assert "--set dataset.record=wide" in narrow.replay("pads --flat-out", 1)
    narrow.stop()


def a_stalled_subscriber_holds_up_nobody():
    server = Server(f"--cards 1 {PROFILE} --publish ipc://slices --publish-queue 2MiB")
    stalled, prompt = server.subscribe("dense", queue=1), server.subscribe("bands")
    card = network.socket(zmq.DEALER)
    card.connect(server.at["listen"])
    for number in range(100):
        card.send(card_header(number, 80000 * (number + 1)))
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
    assert server.stop(1)["counters"]["events"] == 100000
    assert "cannot write live.h5" in server.log and os.listdir() == ["shot"]
    assert all(line.startswith("gemsxr: ") for line in server.log.splitlines()), server.log
    assert [receive(bands)[0]["number"] for _ in range(20)] == list(range(20))


def await_saved(slices):
    """Gives the unfinished recording's name. It reads a copy, since the server locks the file."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        for path in pathlib.Path().glob("live.unfinished-*.h5"):
            try:
                if len(recording(io.BytesIO(path.read_bytes()))[1]) >= slices:
                    return path
            except (OSError, KeyError):
                pass  # Nothing has been saved yet.
        time.sleep(0.02)
    sys.exit("the recording was not saved")


def a_recording_outlives_its_server():
    expected = offline()
    server = Server(f"--cards 2 {PROFILE} -o live.h5")
    server.replay()
    left = await_saved(15)
    server.process.kill()
    server.finish(-signal.SIGKILL)
    histogram, rows = recording(left)
    assert len(rows) == 15 and np.array_equal(histogram, expected[:15])
    gemsxr(f"plot {left} -o left.svg")


def a_disk_that_fills_keeps_what_was_saved():
    gemsxr("gen --profile tiny --events 1e6 -o shot --force")
    expected = offline()
    server = Server(f"--cards 2 {PROFILE} -o live.h5",
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (150000, 150000)))
    card = network.socket(zmq.DEALER)
    card.connect(server.at["listen"])
    records = [np.fromfile(f"shot/stream-00{number}.bin", "u1,<u2,<u8") for number in (0, 1)]
    for sequence, (start, end) in enumerate([(0, 16 * 80000), (16 * 80000, 250 * 80000)]):
        for number, events in enumerate(records):
            part = events[(events["f2"] >= start) & (events["f2"] < end)]
            card.send_multipart([card_header(sequence, end, 2, card=number), part.tobytes()])
            card.recv_multipart()
        left = await_saved(15)
    server.stop(1)
    assert f"what was saved before is in {left}" in server.log
    histogram, rows = recording(left)
    assert len(rows) >= 15 and np.array_equal(histogram, expected[:len(rows)])


def every_request_to_stop_keeps_the_recording():
    for signals in ([signal.SIGHUP], [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]):
        server = Server(f"--cards 2 {PROFILE} -o live.h5")
        server.replay()
        server.process.send_signal(signal.SIGSTOP)  # So they come together, as from timeout(1).
        for number in (*signals, signal.SIGCONT):
            server.process.send_signal(number)
        server.finish()
        assert np.array_equal(recording()[0], offline())
        os.remove("live.h5")


def an_idle_server_replaces_nothing():
    pathlib.Path("live.h5").write_text("precious")
    server = Server(f"--cards 2 {PROFILE} -o live.h5")
    assert server.stop()["recordings"] == [] and "live.h5 is not written" in server.log
    assert pathlib.Path("live.h5").read_text() == "precious"
    assert sorted(os.listdir()) == ["live.h5", "shot"]


def each_pulse_has_a_file_of_its_own():
    gemsxr("gen --profile tiny --seed 2 --events 2e5 -o second")
    gemsxr("gen --profile tiny --set source.start=1200s -o late")
    cut = "--set clusters.max_size=3"
    runs = ["shot", f"second {cut}", f"late {cut} --set histogram.time_start=1200s"]
    expected = [json.loads(gemsxr(f"run {line} --json")) for line in runs]
    pathlib.Path("pulse-02.h5").write_text("precious")
    server = Server(f"--cards 2 {PROFILE} --publish * --control * -o pulse-%02d.h5")
    bands = server.subscribe("bands")
    for pulse, (line, run) in enumerate(zip(runs, expected)):
        server.replay(f"{line.split()[0]} --flat-out")
        headers = [receive(bands)[0] for _ in range(run["shape"][0])]
        assert [(at["pulse"], at["number"], at["version"]) for at in headers] == [
            (pulse, number, min(pulse, 1)) for number in range(len(headers))]
        server.await_metric("pulses_total", pulse + 1)
        if not pulse:
            gemsxr(f"retune --to {server.at['control']} {cut}")
    totals = server.stop()
    assert not incidents(totals) and totals["pulses"] == 3
    assert [file["path"] for file in totals["recordings"]] == [f"pulse-0{n}.h5" for n in (1, 3, 4)]
    for made, run in zip(totals["recordings"], expected):
        with h5py.File(made["path"]) as file:
            assert file.attrs["digest"] == made["digest"] == run["digest"]
            assert dict(file["counters"].attrs) == {**run["counters"], "masked": 0}
    assert pathlib.Path("pulse-02.h5").read_text() == "precious"

    server = Server(f"--cards 2 {PROFILE} {cut} -o live.h5")
    for name in ("second", "shot", "late"):
        server.replay(f"{name} --flat-out")
    made = {file["path"]: file["digest"] for file in server.stop()["recordings"]}
    assert list(made) == ["live.h5", "live.pulse-2.h5", "live.pulse-3.h5"]
    assert [made["live.h5"], made["live.pulse-3.h5"]] == [run["digest"] for run in expected[1:]]


def publish_more_than_a_connection_holds(options=""):
    server = Server(f"--cards 1 {PROFILE} --publish * --until-end {options}")
    dense = server.subscribe("dense", queue=1)
    card = network.socket(zmq.DEALER)
    card.connect(server.at["listen"])
    card.send(card_header(0, 80000 * 500, flags=1))
    return server, dense, card


def a_slow_subscriber_gets_the_last_slices():
    server, dense, _card = publish_more_than_a_connection_holds()
    assert receive(dense)[0]["number"] == 0
    time.sleep(1.5)
    assert [receive(dense)[0]["number"] for _ in range(499)] == list(range(1, 500))
    assert not incidents(server.finish())

    server, dense, _card = publish_more_than_a_connection_holds("--grace 50ms")
    assert incidents(server.finish()) == {"slow_subscriber"} and "misses the last" in server.log


def a_card_may_take_its_own_name_over():
    server = Server(f"--cards 1 {PROFILE}")
    cards = [network.socket(zmq.DEALER) for _ in range(2)]
    for epoch, card in enumerate(cards):
        card.routing_id, card.reconnect_ivl = b"card 0", -1
        card.connect(server.at["listen"])
        card.send(card_header(0, 100, flags=2, epoch=epoch))
        assert card.recv_multipart()[1] == b""
    assert server.stop()["incidents"]["restart"] == 1


def ipv6_addresses_work():
    try:
        sockets.create_server(("::1", 0), family=sockets.AF_INET6).close()
    except OSError:
        sys.exit(SKIPPED)
    server = Server(f"--cards 2 {PROFILE} --listen [::1]:* --until-end")
    server.replay()
    assert server.finish()["counters"]["events"] == 100000 and "warning" not in server.log


def pile_up_is_told_and_nothing_else_is():
    for rate, is_piled_up in ((1.2e6, False), (2.4e7, True)):
        gemsxr(f"gen --profile tiny --set source.photon_rate={rate} -o shot --force")
        server = Server(f"--cards 2 {PROFILE} --until-end")
        server.replay()
        server.finish()
        assert ("pile-up" in server.log) == is_piled_up, server.log


def openmp_does_not_bind_the_other_threads():
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit(SKIPPED)
    server = Server(f"--cards 2 {PROFILE} --threads 1 -o live.h5",
                    env={**os.environ, "OMP_PROC_BIND": "true"})
    server.replay()
    for thread in os.listdir(f"/proc/{server.process.pid}/task"):
        assert os.sched_getaffinity(int(thread)) == os.sched_getaffinity(0)
    server.stop()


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


def main(case):
    try:
        signal.signal(signal.SIGALRM, lambda *_: sys.exit("it took too long"))
        signal.alarm(2 * PATIENCE)
        gemsxr("gen --profile tiny -o shot")
        case()
    finally:
        for child in children:
            child.kill()


if __name__ == "__main__":
    main(globals()[CASE])
