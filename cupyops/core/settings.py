"""Settings that are local to a thread."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np


class Config(threading.local):
    """The current thread's settings. Every thread starts from these defaults."""

    def __init__(self) -> None:
        # Defaults on the class would hide a later change from the guards of `torch.compile`.
        self.enable_backprop = True
        self.check_values = True
        self.deterministic = False
        self.winograd = True
        self.memory_format = "contiguous"


config = Config()


class Settings(NamedTuple):
    """The settings that operators read, recorded for work that runs later or on another thread."""

    check_values: bool
    deterministic: bool
    winograd: bool
    memory_format: str = "contiguous"

    @staticmethod
    def current() -> "Settings":
        """Record this thread's settings."""
        return Settings(
            config.check_values, config.deterministic, config.winograd, config.memory_format
        )

    def joined(self, other: "Settings") -> "Settings":
        """Keep each departure from the defaults in either record, but only `other`'s format."""
        return Settings(
            self.check_values and other.check_values,
            self.deterministic or other.deterministic,
            self.winograd and other.winograd,
            other.memory_format,
        )

    def _install(self) -> None:
        config.check_values, config.deterministic, config.winograd, config.memory_format = self

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Use these settings for the length of a ``with`` block."""
        previous = Settings.current()
        self._install()
        try:
            yield
        finally:
            previous._install()


_NAMES = ("enable_backprop", *Settings._fields)
_MEMORY_FORMATS = ("contiguous", "channels_last")


def using_config(name: str, value: bool | str) -> AbstractContextManager[None]:
    """Change a setting in this thread, for the length of a ``with`` block.

    Parameters
    ----------
    name : {"enable_backprop", "check_values", "deterministic", "winograd", "memory_format"}
        ``enable_backprop`` (True) records the graph. ``check_values`` (True) raises on bad indices
        and boxes, which costs a GPU one synchronisation. ``deterministic`` (False) gives GPU
        gradients the same bits in every run. ``winograd`` (True) lets the CPU use Winograd's method
        for 3×3 windows; without it, convolution is exact on small integers. ``memory_format``
        ("contiguous") may be "channels_last", which puts the channels of each ``(N, C, *spatial)``
        result innermost in memory.
    value : bool or str
        The value inside the block.

    Examples
    --------
    >>> x = cupyops.Variable(np.ones(2))
    >>> with cupyops.using_config("enable_backprop", False):
    ...     print((x * 2).creator)
    None
    """
    if name not in _NAMES:
        raise ValueError(f"using_config: expected name to be one of {_NAMES}, got {name!r}")
    if name == "memory_format":
        if not isinstance(value, str) or value not in _MEMORY_FORMATS:
            error = ValueError if isinstance(value, str) else TypeError
            raise error(
                f"using_config: expected memory_format to be one of {_MEMORY_FORMATS}, "
                f"got {value!r}"
            )
        return _setting(name, value)
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"using_config: expected value to be a bool, got {value!r}")
    return _setting(name, bool(value))


def no_backprop_mode() -> AbstractContextManager[None]:
    """Record no graph in this thread, for the length of a ``with`` block.

    Examples
    --------
    >>> with cupyops.no_backprop_mode():
    ...     y = cupyops.Variable(np.ones(2)) * 2
    >>> y.creator is None
    True
    """
    return _setting("enable_backprop", False)


def force_backprop_mode() -> AbstractContextManager[None]:
    """Record the graph in this thread, even inside `no_backprop_mode`.

    Examples
    --------
    >>> with cupyops.no_backprop_mode(), cupyops.force_backprop_mode():
    ...     y = cupyops.Variable(np.ones(2)) * 2
    >>> y.creator is None
    False
    """
    return _setting("enable_backprop", True)


@contextmanager
def _setting(name: str, value: bool | str) -> Iterator[None]:
    previous = getattr(config, name)
    setattr(config, name, value)
    try:
        yield
    finally:
        setattr(config, name, previous)
