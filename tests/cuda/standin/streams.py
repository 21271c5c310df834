"""Streams, events and graphs. Work runs at once, unless the current stream is capturing.

A graph keeps its memory alive, so the use of a freed pool goes unnoticed here.
"""

import threading
import time
import weakref

import numpy as np


class CaptureError(RuntimeError):
    """Work that no graph can hold."""


class _Current(threading.local):
    def __init__(self):
        self.streams = [Stream()]


class Stream:
    def __init__(self, *, non_blocking=False):
        self._captured = None
        self._arrivals = []
        self.ptr = id(self)
        _streams[self.ptr] = self

    @classmethod
    def from_external(cls, obj):
        version, pointer = obj.__cuda_stream__()
        assert version == 0
        return _streams[pointer]

    def __enter__(self):
        _current.streams.append(self)
        return self

    def __exit__(self, *exception):
        _current.streams.pop()

    def is_capturing(self):
        return self._captured is not None

    def synchronize(self):
        refuse_capture("a wait for a stream")

    def begin_capture(self):
        self._captured = []

    def end_capture(self):
        graph, self._captured = Graph(self._captured), None
        return graph


class Graph:
    def __init__(self, work):
        self._work = tuple(work)

    def launch(self, stream=None):
        for work in self._work:
            enqueue(work)


class Event:
    def __init__(self, *, disable_timing=False):
        self._arrivals = []

    def record(self):
        self._time = time.perf_counter()
        stream = _current.streams[-1]
        self._arrivals, stream._arrivals = stream._arrivals, []

    def synchronize(self):
        refuse_capture("a wait for an event")
        while self._arrivals:
            np.copyto(*self._arrivals.pop(0))


_streams = weakref.WeakValueDictionary()
_current = _Current()


def get_current_stream():
    return _current.streams[-1]


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event._time - start_event._time)


def alloc_pinned_memory(size):
    return bytearray(b"\xff" * size)


def copy_later(target, values):
    """Let values reach the host only once an event that follows them is waited for."""
    _current.streams[-1]._arrivals.append((target, values))


def is_capturing():
    return get_current_stream().is_capturing()


def refuse_capture(what):
    if is_capturing():
        raise CaptureError(f"{what} cannot be captured in a graph")


def enqueue(work):
    """Do some work now, or else at each launch of the graph that is being captured."""
    if is_capturing():
        _current.streams[-1]._captured.append(work)
    else:
        work()


def evaluate(function):
    """Give NumPy's result. In a capture only its shape counts, and each launch fills it afresh."""
    with np.errstate(all="ignore"):  # A GPU raises no floating-point warnings.
        values = function()
    if not is_capturing():
        return values
    values = np.asarray(values)

    def refresh():
        fresh = evaluate(function)
        if not np.may_share_memory(fresh, values):  # A view follows its source.
            values[...] = fresh

    enqueue(refresh)
    return values
