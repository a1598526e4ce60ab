"""metrics.py GEMSXR CASE: asks servers of its own for their metrics, in the current folder."""

import contextlib
import os
import re
import socket
import subprocess
import sys

GEMSXR, CASE = sys.argv[1:]
PATIENCE = 20
SKIPPED = 77
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
SERVE = [GEMSXR, "serve", "--cards", "2", "--set", "detector.channels=128", "--metrics"]


@contextlib.contextmanager
def serving(address):
    """Gives the address that the server announces for its metrics."""
    server = subprocess.Popen([*SERVE, address, "--listen", "ipc://cards"], text=True,
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                              env={**os.environ, "TMPDIR": "."})
    try:
        line = server.stderr.readline()
        assert line.startswith("gemsxr: metrics at "), line
        yield line.split()[-1]
    finally:
        server.terminate()
        log = server.communicate(timeout=PATIENCE)[1]
    assert server.returncode == 0, log


def connect(address):
    scheme, place = address.split("://")
    if scheme == "tcp":
        host, port = place.rsplit(":", 1)
        return socket.create_connection((host.strip("[]"), port), PATIENCE)
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(PATIENCE)
    link.connect(re.sub("^@", "\0", place))
    return link


def read_page(link):
    """Reads until the server hangs up."""
    head, page = link.makefile("rb").read().decode().split("\r\n\r\n")
    assert head.startswith("HTTP/1.1 200") and "text/plain; version=0.0.4" in head, head
    assert f"Content-Length: {len(page)}" in head and "\ngemsxr_slices_total " in page, head
    return page


def ask(address, request=REQUEST):
    with connect(address) as link:
        link.sendall(request)
        return read_page(link)


def every_form_of_address_works():
    with serving("*") as first:
        ask(first)
    port = first.rsplit(":", 1)[1]
    for host in "", ":", "localhost:", "127.0.0.1:", "tcp://127.0.0.1:", "lo:":
        with serving(host + port) as bound:
            assert bound == f"tcp://127.0.0.1:{port}", bound
            ask(bound)
    for path in "page", "page", f"@gemsxr-test-{os.getpid()}", "*":
        with serving(f"ipc://{path}") as bound:
            assert path == "*" or bound == f"ipc://{path}", bound
            ask(bound)
    assert not os.path.exists(os.path.dirname(bound.removeprefix("ipc://")))


def ipv6_works():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        sys.exit(SKIPPED)
    for address in "[::1]:*", "[lo]:*":
        with serving(address) as bound:
            assert bound.startswith("tcp://[::1]:"), bound
            ask(bound)


def every_request_gets_the_page():
    with serving("*") as bound:
        for request in (b"GET / HTTP/1.0\n\n", b"GET /a/b?c=d HTTP/1.1\r\n\r\n",
                        b"POST /metrics HTTP/1.1\r\nContent-Length: 0\r\n\r\n"):
            ask(bound, request)


def a_slow_client_holds_up_nothing():
    subprocess.run([GEMSXR, "gen", "--profile", "tiny", "-o", "shot"], check=True)
    with serving("*") as bound, connect(bound), connect(bound) as slow, connect(bound) as deaf:
        slow.sendall(REQUEST[:9])
        deaf.sendall(REQUEST)
        subprocess.run([GEMSXR, "replay", "shot", "--flat-out", "--to", "ipc://cards"], check=True,
                       timeout=PATIENCE)
        assert any("\ngemsxr_slices_total 0\n" not in ask(bound) for _ in range(1000))
        slow.sendall(REQUEST[9:])
        read_page(slow)


def an_address_that_cannot_be_bound_is_named():
    def refusal(address, temporary="."):
        done = subprocess.run([*SERVE, address, "--listen", "ipc://other"], text=True,
                              capture_output=True, timeout=PATIENCE,
                              env={**os.environ, "TMPDIR": temporary})
        assert done.returncode == 1, done.stderr
        return done.stderr

    for address in "*", "ipc://page":
        with serving(address) as bound:
            assert f"cannot bind {bound}: Address already in use" in refusal(bound)
            ask(bound)
    assert "No such device" in refusal("nothing0:*")
    os.mkdir(deep := "d" * 100)
    assert "too long" in refusal("ipc://*", deep) and not os.listdir(deep)
    open("notes", "w").close()
    assert "a file is there" in refusal("ipc://notes") and os.path.isfile("notes")


globals()[CASE]()
