"""report.py GEMSXR CASE: makes reports in the current folder, and reads them as a user would."""

import contextlib
import html
import json
import os
import pathlib
import re
import resource
import shlex
import shutil
import sqlite3
import subprocess
import sys

sys.dont_write_bytecode = True
sys.path.append(str(pathlib.Path(__file__).parents[1] / "support"))
from browser import open_browser  # noqa: E402

GEMSXR, CASE = sys.argv[1:]
SKIPPED = 77
PROJECT = pathlib.Path(__file__).parents[2]
RELEASED = PROJECT / "tests/released/files/result.json"
MARKUP = "<script>alert(1)</script>\"'&lt;]]>`id`$(id)%s);--"


def gemsxr(*words, status=0, **options):
    done = subprocess.run([GEMSXR, *words], capture_output=True, text=True, errors="replace",
                          **options)
    assert done.returncode == status, done.stderr
    return done


def made_up(day, ms=1.0, row=None, **context):
    """Writes the released result with ten samples near `ms`, as of that day and a new commit."""
    result = json.loads(RELEASED.read_text())
    result["context"].update({"date": f"2030-01-{day:02}T00:00:00Z", "commit": f"{day:07}ff",
                              **context})
    result["benchmarks"] = [{**result["benchmarks"][0], "real_time": ms * (1e6 + 1e3 * i),
                             **(row or {})} for i in range(10)]
    path = pathlib.Path(f"{99 - day}.json")  # so that names and dates disagree about the order
    path.write_text(json.dumps(result))
    return path


def page_of(*paths):
    assert gemsxr("report", *paths, "-o", "page.html").stderr == ""
    return pathlib.Path("page.html").read_text()


def trends_of(*paths):
    """The last cell of each row of each trend."""
    return [[re.sub("<.*?>", "", row.split("<td>")[-1]) for row in trend.split("<tr>")[2:]]
            for trend in re.findall("<details.*?</details>", page_of(*paths), re.S)]


def command_of(path):
    return html.unescape(re.search("<pre>(.*)</pre>", page_of(path))[1])


def query(sql, path="h.sqlite"):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(sql).fetchall()


def a_browser_shows_the_page():
    odd = made_up(3, cpu=MARKUP, commit=MARKUP, warnings=[MARKUP], incomplete=True,
                  row={"backend": MARKUP, "axes": {MARKUP: MARKUP}, "throttled": [MARKUP],
                       "energy": {"gpu": 12.5}}).rename("<b>it's.json")
    page_of(made_up(1), made_up(2, ms=2), odd)
    with open_browser() as browser:
        browser.get(pathlib.Path("page.html").resolve().as_uri())

        def texts(selector):
            return [found.text for found in browser.find_elements("css selector", selector)]

        def each(selector, expression):
            return browser.execute_script(
                f"return [...document.querySelectorAll('{selector}')].map(e => {expression})")

        assert texts("h2") == ["Changes", "Hosts", "Trends", "Results"]
        assert texts("#changes + table td")[-3:] == ["cpu scalar, 1 thread", "+100.0 %", "slower"]
        assert texts("h3") == [odd.name, "97.json", "98.json"]
        assert shlex.split(texts("pre")[0]) == ["gemsxr", "bench", "--rerun", odd.name]
        assert texts("section .warning") == ["This run is incomplete.", MARKUP,
                                             f"throttled: {MARKUP}"]
        assert MARKUP in texts("#hosts + table")[0] and not texts("script")
        assert texts("section:first-of-type th")[-1] == "GPU J/10⁹ events"
        assert texts("section:first-of-type td")[-1] == "12.5"
        assert each("img", "e.naturalWidth") == [960, 1861, 960, 960]  # one has a long label
        drawn = each("img", "new DOMParser().parseFromString(decodeURIComponent(e.src.slice(19)),"
                            "'image/svg+xml').documentElement.textContent")
        assert "0000002" in drawn[0] and MARKUP in drawn[1]
        ids = each("[id]", "'#' + e.id")
        assert len(ids) == len(set(ids)) and set(each("a[href]", "e.hash")) <= set(ids)
        browser.find_element("link text", "98.json").click()
        assert texts(":target h3") == ["98.json"]
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.get_log("browser") == []


def a_result_counts_once():
    one, two = made_up(1), made_up(2)
    copy = pathlib.Path("deep/down/copy.json")
    copy.parent.mkdir(parents=True)
    copy.write_text(json.dumps(json.loads(one.read_text(), parse_float=lambda text: (
        int(float(text)) if text.endswith(".0") else float(text))), indent=3, sort_keys=True))
    assert page_of(one, two) == page_of("deep", two, one, two)
    assert "2 results added, 0" in gemsxr("report", two, "deep", one, "-o", "h.sqlite").stdout
    before = pathlib.Path("h.sqlite").read_bytes()
    assert "0 results added, 1" in gemsxr("report", copy, "-o", "h.sqlite").stdout
    gemsxr("report", one, two, "-o", "file:other.sqlite")
    assert before == pathlib.Path("h.sqlite").read_bytes()
    assert before == pathlib.Path("file:other.sqlite").read_bytes()
    assert "1 result added, 1" in gemsxr("report", one, made_up(3), "-o", "h.sqlite").stdout
    assert query("SELECT count(*) FROM samples") == [(30,)]


def trends_mark_changes():
    slow_host = {"host_read": {"bytes": 16777216, "real_time": 3e7}}
    assert trends_of(made_up(1), made_up(2), made_up(3, ms=2), made_up(4, commit="0000003ff"),
                     made_up(5, row={"digest": "1"}), made_up(6), made_up(7, ms=2, system="new"),
                     made_up(8, ms=4, system="new", ceilings=slow_host)) == [
        ["", "same", "slower", "faster (the same commit)",
         *["same; another histogram or other counters"] * 2,
         "unclear (another system or driver)", "unclear (the speed of the host itself changed)"]]
    changes = pathlib.Path("page.html").read_text().split("<h2")[1]
    assert re.findall(r">(\d+)\.json", changes) == ["93", "94", "95", "96"]


def trends_join_only_like_with_like():
    settings = json.loads(RELEASED.read_text())["context"]["settings"]
    others = [{"cpu": "another"}, {"isa": "avx512"}, {"gpu": {"name": "H100"}},
              {"memory_bytes": 2**40}, {"row": {"input_digest": "1"}}, {"row": {"backend": "seq"}},
              {"row": {"axes": {"isa": "scalar", "threads": 2}}},
              {"settings": {**settings, "clusters.max_size": "5"}},
              {"settings": {**settings, "clusters.rule": "local"}}]
    between = [made_up(2 + i, ms=3, **other) for i, other in enumerate(others)]
    assert trends_of(made_up(1), *between, made_up(20)) == [["", "same"]]
    assert "No trend shows a change" in pathlib.Path("page.html").read_text()


def the_rerun_command_works():
    for name in ("it's $(a) `b` \\ é.json", os.fsdecode(b"new\nline's \xff\\.json")):
        shutil.copy(RELEASED, name)
        command = command_of(name).replace("gemsxr", shlex.quote(GEMSXR), 1)
        subprocess.run(["bash", "-c", command + " -o again.json"], check=True, capture_output=True)
    assert [len(trend) for trend in trends_of(made_up(1, **{
        key: value for key, value in json.loads(pathlib.Path("again.json").read_text())[
            "context"].items() if key in ("cpu", "num_cpus", "isa", "memory_bytes", "gpu")
    }), "again.json")] == [2], "today's result does not continue that of the release"
    plugged = made_up(1, backends=["cpu", "mine"], plugins={"mine": {"path": "./my own.so"}})
    assert shlex.split(command_of(plugged))[4:] == ["--backend", "cpu,./my own.so"]
    ranks = made_up(1, scaling="weak", axes={"ranks": ["1", "4"]}, command_line=["x", "a b"])
    assert command_of(ranks) == "mpirun -n 4 x 'a b'"


def the_database_holds_what_was_measured():
    row = {"backend": MARKUP, "axes": {MARKUP: "1e3"}, "phases": {MARKUP: 7}, "throttled": ["heat"],
           "energy": {"gpu": 12.5}, "power": {"host": 80}, "clocks": {"gpu_mhz": 1980},
           "pooled_latency": {"p50": 1, "p99": 2, "max": 3}}
    gemsxr("report", made_up(1), made_up(2, row=row, cpu=MARKUP), "-o", "h.sqlite")
    assert query("SELECT git_commit, cpu, gpu, memory_gib, driver FROM results"
                 " JOIN hosts ON name = host ORDER BY date") == [
        ("0000001ff", "AMD EPYC", None, 24, None), ("0000002ff", MARKUP, None, 24, None)]
    assert query("SELECT backend, samples, median_ns, gpu_joules, host_joules, host_watts, gpu_mhz,"
                 " latency_p99_ns, throttled FROM configurations") == [
        ("cpu", 10, 1004500, None, None, None, None, None, None),
        (MARKUP, 10, 1004500, 12.5, None, 80, 1980, 2, '["heat"]')]
    assert query("SELECT * FROM axes") == [(1, "isa", "scalar"), (1, "threads", 1),
                                           (2, MARKUP, 1000)]
    assert query("SELECT name, ns FROM phases WHERE configuration = 2") == [(MARKUP, 7)]
    assert query("SELECT ns FROM samples WHERE configuration = 2") == [
        (1e6 + 1e3 * i,) for i in range(10)]
    assert query("PRAGMA foreign_key_check") == []
    for sql in re.findall("```sql\n(.*?)```", (PROJECT / "docs/history.md").read_text(), re.S):
        assert query(sql), sql


def a_failure_changes_no_database():
    def refused(path, message, *more, **options):
        before = pathlib.Path(path).read_bytes()
        stderr = gemsxr("report", two, *more, "-o", path, status=1, **options).stderr
        assert message in stderr, stderr
        assert pathlib.Path(path).read_bytes() == before and not os.path.exists(path + "-journal")

    def limited_to(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    one, two, large = made_up(1), made_up(2), made_up(3, warnings=["x" * 200000])
    gemsxr("report", one, "-o", "h.sqlite", status=1, preexec_fn=limited_to(9000))
    assert not os.path.exists("h.sqlite")
    gemsxr("report", one, "-o", "h.sqlite")
    refused("h.sqlite", "missing.json", "missing.json")
    refused("h.sqlite", "cannot add to h.sqlite", large, preexec_fn=limited_to(150000))
    query("CREATE TRIGGER t BEFORE INSERT ON samples WHEN new.configuration = 3"
          " BEGIN SELECT raise(FAIL, 'no third'); END")
    refused("h.sqlite", "no third", large)
    query("PRAGMA user_version = 2")
    refused("h.sqlite", "its schema has version 2")
    query("CREATE TABLE mine (x)", "foreign.sqlite")
    refused("foreign.sqlite", "not a database of")
    for text in ("x", "some notes\n" * 99):
        pathlib.Path("text.sqlite").write_text(text)
        refused("text.sqlite", "not a database")


def bad_input_is_named():
    def fails(status, message, *words, **options):
        stderr = gemsxr("report", *words, status=status, **options).stderr
        assert message in stderr, stderr

    pathlib.Path("other.json").write_text("[1]")
    pathlib.Path("cut.json").write_text(RELEASED.read_text()[:999])
    fails(1, "found no result", ".", "-o", "page.html")
    good = made_up(1)
    notes = gemsxr("report", ".", "-o", "page.html").stderr
    assert notes.count("passed over") == 2 and "other.json" in notes and "cut.json" in notes
    before = pathlib.Path("page.html").read_text()
    fails(1, "other.json is not a result", good, "other.json", "-o", "page.html")
    fails(1, "cut.json:", "cut.json", "-o", "page.html")
    fails(1, "missing: No such file", "missing", "-o", "page.html")
    fails(1, "cannot run gnuplot", good, "-o", "page.html", env={**os.environ, "PATH": "."})
    fails(1, "no/h.sqlite: No such file", good, "-o", "no/h.sqlite")
    made_up(2, format=99)
    fails(1, "format 99 is newer", ".", "-o", "page.html")
    fails(2, "one .html file or one .sqlite file", good, "-o", "page.txt")
    fails(2, "is needed", good)
    fails(2, "is needed", "-o", "page.html")
    assert pathlib.Path("page.html").read_text() == before


def the_projects_results_are_read():
    gemsxr("report", PROJECT / "results", PROJECT / "paper/h100", "-o", "h.sqlite")
    [(results, live, ranks)] = query(
        "SELECT count(DISTINCT result), count(latency_p99_ns),"
        " (SELECT count(*) FROM axes WHERE name = 'ranks') FROM configurations")
    assert results > 1 and live and ranks


globals()[CASE]()
