"""A subscriber to `gemsxr serve`. docs/wire.md has the messages."""

import json
import math
import numbers
import re
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._library import COUNTERS, Error, InvalidError, warn
from ._live import Slice

Topic = Literal["dense", "sparse", "bands", "plasma"]

FORMAT = 1
BODIES = {"dense": "<u4", "sparse": "<u4", "bands": "<u8", "plasma": "<f4"}


def _endpoint(address: int | str) -> str:
    """Spells out the forms of an address that the program takes."""
    text = str(address)
    if text.startswith("ipc://"):
        return text
    match = re.fullmatch(r"(?:tcp://)?(?:([^/]*):)?([0-9]+)", text)
    if not match or not 1 <= int(match[2]) <= 65535:  # ZeroMQ would take port 70000 for 4464
        raise InvalidError(f"{text!r} is no address: give PORT, HOST:PORT or ipc://PATH, "
                           "with a port up to 65535")
    return f"tcp://{match[1] or '127.0.0.1'}:{int(match[2])}"


def _bins(topic: str, header: dict[str, Any], body: memoryview) -> NDArray[Any]:
    shape = header["shape"]
    if "y_bins" in header:
        shape = [header["y_bins"], header["x_bins"], shape[1]]
    values = np.frombuffer(body, BODIES[topic])
    if topic != "sparse":
        return values.reshape(shape)
    bins = np.zeros(math.prod(shape), np.uint32)
    bins[values[::2]] = values[1::2]
    return bins.reshape(shape)


class Subscriber:
    """An iterator over a server's slices; see `subscribe`. Close it, or use it in `with`."""

    def __init__(self, address: int | str, topic: Topic, idle: float | None) -> None:
        import zmq

        if topic not in BODIES:
            raise InvalidError(f"the topic {topic!r} is not one of {', '.join(BODIES)}")
        if idle is not None and not (isinstance(idle, numbers.Real) and 0 <= idle <= 1e6):
            raise InvalidError(f"idle: {idle!r} is not a number of seconds from 0 to 1e6")
        self._endpoint, self._topic, self._idle = _endpoint(address), topic, idle
        self._last: Slice | None = None
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.IPV6, self._endpoint.startswith("tcp://["))
        self._socket.subscribe(topic)
        try:
            self._socket.connect(self._endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise InvalidError(f"cannot connect to {self._endpoint}: {error}") from None

    def __iter__(self) -> "Subscriber":
        return self

    def __next__(self) -> Slice:
        if self._socket.closed:
            raise StopIteration
        if not self._socket.poll(None if self._idle is None else round(self._idle * 1000)):
            self.close()
            if self._last:
                raise StopIteration
            raise Error(f"no slice of the topic {self._topic} came from {self._endpoint} "
                        f"within {self._idle} s; is `serve` publishing there, and has it data"
                        + (" and --lines?" if self._topic == "plasma" else "?"))
        last, new = self._last, self._receive()
        self._last = new
        if not last and new.number:
            warn(f"this subscriber joined pulse {new.pulse} late, at slice {new.number}")
        if last and (new.pulse, new.number) not in ((last.pulse, last.number + 1),
                                                    (last.pulse + 1, 0), (0, 0)):
            warn(f"slice {new.number} of pulse {new.pulse} follows slice {last.number} of pulse "
                 f"{last.pulse}; those between were dropped, so this subscriber may be too slow")
        if faults := [flag for flag in new.flags if flag != "unrecorded"]:
            warn(f"a slice may lack events: its flags are {', '.join(faults)}")
        return new

    def _receive(self) -> Slice:
        frames = self._socket.recv_multipart(copy=False)
        try:
            _, text, body = frames
            header = json.loads(text.bytes)
            if header["format"] > FORMAT:
                raise Error(f"{self._endpoint} sends format {header['format']}, "
                            f"and this gemsxr reads {FORMAT}")
            return Slice(header["number"], int(header["start"]),
                         _bins(self._topic, header, body.buffer),
                         dict.fromkeys(COUNTERS, 0) | header["counters"], header["version"],
                         header.get("pulse", 0), tuple(header["flags"]),
                         tuple(header["edges"]) if "edges" in header else None,
                         header.get("plasma"))
        except (ValueError, LookupError, TypeError) as error:
            raise Error(f"{self._endpoint} sent a message that is no slice: {error!r}") from None

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def subscribe(address: int | str, topic: Topic = "dense", *,
              idle: float | None = None) -> Subscriber:
    """Connects to the `--publish` address of `gemsxr serve`, which may start later.

    "dense" and "sparse" give the same bins, and the second sends fewer bytes if most are 0.
    "bands" gives sums over energy bands, and "plasma" the reconstructed image with the alarm.
    The iteration ends when no slice has come for `idle` seconds; by default it never ends.
    """
    return Subscriber(address, topic, idle)
