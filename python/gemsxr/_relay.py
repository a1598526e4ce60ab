"""Turns a function that calls a handler into one that yields."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from ._library import Error

Item = TypeVar("Item")


class Relay(Generic[Item]):
    """Runs calls on a thread of its own, which waits while `room` items have not been taken.

    One push can complete any number of slices, so they cannot be collected until it returns.
    The queues are all SimpleQueues, since the garbage collector may call `close` at any point.
    """

    def __init__(self, room: int) -> None:
        self._calls: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._news: queue.SimpleQueue[Item | Exception | None] = queue.SimpleQueue()
        self._room: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_open = True
        for _ in range(room):
            self._room.put(None)
        self._thread = threading.Thread(target=self._serve, name="gemsxr", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def _serve(self) -> None:
        while call := self._calls.get():
            try:
                call()
                self._news.put(None)
            except Exception as error:
                self._news.put(error)
            del call  # or what it refers to would live for as long as this thread waits

    def hand_over(self, make: Callable[[], Item]) -> bool:
        """For the handler. False means that the call should end: nobody listens, or it failed."""
        self._room.get()
        if not self._is_open:
            return False
        try:
            self._news.put(make())
        except Exception as error:  # it cannot pass through C
            self._news.put(error)
            return False
        return True

    def run(self, call: Callable[[], object]) -> Iterator[Item]:
        """Yields what the call hands over, and raises what it raises."""
        self._calls.put(call)
        while (news := self._next_news()) is not None:
            if isinstance(news, Exception):
                raise news
            self._room.put(None)
            yield news

    def _next_news(self) -> Item | Exception | None:
        if not self._thread.is_alive():
            raise Error("a live analysis cannot go on in a forked process, or after Python's exit")
        return self._news.get()

    def close(self) -> None:
        self._is_open = False
        self._room.put(None)
        self._calls.put(None)
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join()
