"""room.py GEMSXR CASE: the alarm and the page of servers of its own, in the current folder."""

import contextlib
import http.client
import json
import pathlib
import re
import socket
import sys
import time
import urllib.parse

import numpy as np

sys.dont_write_bytecode = True
sys.path.append(str(pathlib.Path(__file__).parents[1] / "support"))
from browser import open_browser  # noqa: E402
from commands import (CASE, PATIENCE, PROFILE, Server, gemsxr, main,  # noqa: E402
                      offline, receive)

PROJECT = pathlib.Path(__file__).parents[2]
CAMERAS = "--cards 3 --profile cameras/dataset.ini --lines cameras/lines.csv"
MARKUP = "<img/src=x/onerror=alert(1)><b>\"'&lt;\\é"


def generate_cameras(duration):
    """Tungsten comes at 20 ms, which is slice 10, and is gone by 60 ms."""
    gemsxr(f"gen --profile two-cameras -o cameras --duration {duration} "
           "--set histogram.time_width=2ms --set source.influx_start=20ms "
           "--set source.influx_rise=4ms --set source.influx_decay=8ms")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def web_of(server):
    address = urllib.parse.urlsplit(server.at["web"])
    return address.hostname, address.port


def ask(server, path, method="GET"):
    link = http.client.HTTPConnection(*web_of(server), timeout=PATIENCE)
    link.request(method, path)
    return link.getresponse()


def final_state(server):
    """The state after the cards have ended, and the slices that it holds."""
    def ended():
        state = json.load(ask(server, "/state"))
        return {card["state"] for card in state["cards"]} == {"ended"} and state
    state = until(ended)
    return state, state["display"]["slices"]


def assert_shows(picture, expected):
    levels = np.frombuffer(picture["levels"].encode(), "u1").reshape(picture["rows"], -1) - 48
    assert np.isclose(picture["peak"], expected.max()) and levels.shape == expected.shape
    assert np.abs(levels - 63 * expected / expected.max()).max() < 0.501


def grouped(array, axis, group):
    return np.add.reduceat(array, range(0, array.shape[axis], group), axis)


def the_alarm_is_published_logged_and_counted():
    generate_cameras("70ms")
    server = Server(f"{CAMERAS} --publish * --web *")
    assert np.isnan(server.metrics()["impurity_ratio"])
    everything = server.subscribe("dense")
    everything.subscribe("")
    server.await_metric('subscribed{form="plasma"}')
    for pulse in 1, 2:
        server.replay("cameras --flat-out")
        metrics = server.await_metric("alarms_total", pulse)
    state = final_state(server)[0]
    totals = server.stop()
    messages = [everything.recv_multipart() for _ in range(4 * totals["slices"])]
    assert [m[0] for m in messages] == [b"plasma", b"bands", b"sparse", b"dense"] * totals["slices"]
    headers = [json.loads(m[1]) for m in messages[::4]]
    alarms = [[h["number"] for h in headers if h["pulse"] == pulse and h["plasma"]["alarm"]]
              for pulse in (0, 1)]
    first, last = alarms[0][0], alarms[0][-1]
    assert alarms == [list(range(first, last + 1))] * 2 and 10 <= first <= 12 and last < 30
    assert headers[0]["plasma"]["usual"] is None
    plasma, shape = headers[first]["plasma"], headers[first]["shape"]
    image, pixels = np.frombuffer(messages[4 * first][2], "<f4").reshape(shape), plasma["pixels"]
    assert plasma["ratio"] > 1.3 * plasma["usual"] and not plasma["poor"]
    assert np.isclose(image.sum() * pixels["side"] ** 2, plasma["total"], rtol=0.01)
    for axis, name in (0, "r"), (1, "z"):
        profile = image.sum(axis)
        places = pixels[name] + pixels["side"] * np.arange(len(profile))
        assert abs(np.average(places, weights=profile) - plasma[name]) < 0.005
    assert server.log.count(f"alarm at slice {first} ") == 2 == metrics["alarms_total"]
    assert server.log.count(f"alarm ended at slice {last + 1} ") == 2
    assert (totals["alarm"]["count"], totals["alarm"]["slices"]) == (2, 2 * len(alarms[0]))
    assert np.isclose(totals["alarm"]["ratio"], headers[-1]["plasma"]["ratio"])
    assert not totals["alarm"]["on"]
    assert [i for i, c in enumerate(state["display"]["history"]) if c["alarm"]] == alarms[1]


def masks_and_incidents_reach_the_alarm():
    def figures(options, retuning=None):
        server = Server(f"{CAMERAS} --publish * --control * {options}")
        plasma = server.subscribe("plasma")
        if retuning:
            gemsxr(f"retune --to {server.at['control']} {retuning}")
        server.replay("cameras --flat-out")
        server.await_metric("slices_total", 13)
        server.stop()
        return [receive(plasma)[0]["plasma"] for _ in range(13)]

    generate_cameras("28ms")
    pathlib.Path("mask.csv").write_text("channel,gain,mask\n" + "".join(
        f"{channel},1,{int(20 <= channel < 50)}\n" for channel in range(192)))
    masked = figures("--calibration mask.csv")
    assert masked[-1]["alarm"] and masked == figures("", "--calibration mask.csv")
    assert all(f["poor"] and not f["alarm"] for f in figures("--cards 4 --timeout 0.2s"))


def without_lines_nothing_is_new():
    server = Server(f"--cards 2 {PROFILE} --publish *")
    everything = server.subscribe("dense")
    everything.subscribe("")
    assert not re.search("alarm|ratio|plasma", str(server.await_metric('subscribed{form="bands"}')))
    server.replay()
    totals = server.stop()
    assert "alarm" not in totals and "web" not in server.at
    assert [everything.recv_multipart()[0] for _ in range(3 * totals["slices"])] == [
        b"bands", b"sparse", b"dense"] * totals["slices"]


def the_state_is_the_histogram():
    """A pulse of 1 ms slices that is long enough for columns to merge, and then to scroll."""
    gemsxr("gen --force --profile tiny -o shot --duration 14s --set source.photon_rate=3000 "
           "--set histogram.charge_bins=8 --set histogram.charge_width=512")
    server = Server(f"--cards 2 {PROFILE} --web *")
    server.replay()
    state, slices = final_state(server)
    display, histogram = state["display"], offline()[:slices]
    assert state["alarm"] is None and state["incidents"] == [] and "tomogram" not in display
    assert display["column_seconds"] == 0.032 and len(display["history"]) == 400
    seconds = grouped(np.full(slices, 1e-3), 0, 32)
    assert np.isclose(display["time"]["from"], (len(seconds) - 400) * 0.032)
    rates = (grouped(histogram.sum(2), 0, 32).T / seconds)[:, -400:]
    assert_shows(display["positions"], rates)
    assert np.allclose([column["rate"] for column in display["history"]], rates.sum(0))
    end = slices // 50 * 50
    assert display["spectrum"] == histogram[end - 50:end].sum((0, 1)).tolist()
    server.stop()


def a_large_image_is_shown_in_groups():
    gemsxr("gen --force --profile pads -o shot --events 20000")
    settings = ("--set histogram.subdivisions=5 --set histogram.group=2 --set "
                "histogram.charge_bins=2 --set histogram.charge_width=4096 --set "
                "histogram.time_width=10us --set histogram.time_start=0")
    cards = len(list(pathlib.Path("shot").glob("stream-*.bin")))
    server = Server(f"--cards {cards} {PROFILE} --web * {settings}")
    server.replay()
    state, slices = final_state(server)
    image = offline(settings)[:slices].sum((0, 3)) / (slices * 1e-5)
    assert min(image.shape) > 128 and "positions" not in state["display"]
    for axis in 0, 1:
        image = grouped(image, axis, -(-image.shape[axis] // 128))
    assert_shows(state["display"]["image"], image)
    server.stop()


def the_page_is_read_only():
    server = Server(f"--cards 2 {PROFILE} --web *")
    page = ask(server, "/")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; ")
    assert page.read() == (PROJECT / "live/page/index.html").read_bytes()
    for method in "POST", "PUT", "DELETE":
        refusal = ask(server, "/state", method)
        assert (refusal.status, refusal.headers["Allow"]) == (405, "GET")
    assert [ask(server, path).status for path in ("/shot/dataset.ini", "/index")] == [404, 404]
    server.stop()


def stalled_browsers_hold_up_nothing():
    server = Server(f"--cards 2 {PROFILE} --web *")
    with contextlib.ExitStack() as links:
        for request in [b"", b"GET /sta", b"GET /state HTTP/1.1\r\n\r\n"] * 10:
            links.enter_context(socket.create_connection(web_of(server))).sendall(request)
        server.replay()
        assert final_state(server)[1] > 0
        assert server.stop()["counters"]["accepted"] == offline().sum()


def a_browser_follows_the_server():
    def text(name):
        return browser.execute_script(f"return document.getElementById('{name}').innerText")

    def colours(name):
        return browser.execute_script("""
            const canvas = document.getElementById(arguments[0]);
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return new Set(new Uint32Array(data.buffer).filter(c => c >>> 24 == 255)).size""", name)

    with open_browser() as browser:
        generate_cameras("28ms")
        server = Server(f"{CAMERAS} --web * --set dataset.title={MARKUP}")
        browser.get(server.at["web"])
        until(lambda: text("link") == "No data yet" and text("cards").count("awaited") == 3)
        assert text("title") == browser.title == MARKUP and text("verdict") == "Alarm unknown"
        assert not browser.find_elements("css selector", "img, b")

        # A pulse ends in an alarm. If the browser is too slow to see it live, another follows.
        for pulse in range(20):
            server.replay("cameras --flat-out")
            until(lambda: text("progress").startswith(f"pulse {pulse},"))
            if until(lambda: re.search("ALARM|It was on", text("alarm")))[0] == "ALARM":
                break
        else:
            raise AssertionError("the page never showed the alarm live")
        until(lambda: text("link").startswith("No data for"))
        assert text("verdict") == "Alarm unknown" and "It was on" in text("reason")
        assert text("cards").count("ended") == 3 and text("incidents").strip() == "none"
        assert " ms" in text("latency") and re.search(r"loss \d", text("loss-note"))
        assert colours("positions") > 30 and colours("tomogram") > 30
        assert all(colours(name) > 1 for name in ("rate", "ratio", "spectrum"))
        assert all(name.startswith(server.at["web"]) for name in browser.execute_script(
            "return performance.getEntriesByType('resource').map(entry => entry.name)"))
        assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []

        server.stop()
        until(lambda: text("link").startswith("No connection"))
        gemsxr("gen --force --profile pads -o shot --events 20000 --set histogram.time_width=100us")
        cards = len(list(pathlib.Path("shot").glob("stream-*.bin")))
        server = Server(f"--cards {cards + 1} {PROFILE} --web {web_of(server)[1]} --timeout 0.5s")
        until(lambda: text("link") == "No data yet")
        assert not browser.find_element("id", "alarm").is_displayed()
        server.replay()
        until(lambda: text("positions-name") == "Image" and colours("positions") > 3)
        until(lambda: "quiet" in text("cards") and "quiet" in text("incidents"))
        server.stop()


def the_dashboard_names_the_metrics():
    server = Server("--cards 3 --profile reference --profile two-cameras --lines two-cameras")
    labels = {name.split("{")[0]: re.findall(r"(\w+)=", name) for name in server.metrics()}
    server.stop()
    dashboard = json.loads((PROJECT / "examples/grafana.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            [name] = re.findall(r"gemsxr_(\w+)", target["expr"])
            assert re.findall(r"{{(\w+)}}", target.get("legendFormat", "")) in (labels[name], [])
    assert set(re.findall(r"gemsxr_(\w+)", json.dumps(dashboard))) == set(labels) - {
        "latency_seconds_sum", "latency_seconds_count"}


main(globals()[CASE])
