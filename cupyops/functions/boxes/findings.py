"""Raising an error for a bad value, without leaving a GPU idle meanwhile."""

from collections.abc import Callable
from typing import TypeVar

from cupyops.backends import Finding

_Result = TypeVar("_Result")


def unless_found(
    finding: Finding, describe: Callable[[int], str], work: Callable[[], _Result]
) -> _Result:
    """Do some work, or raise a ValueError that describes what a search has found.

    If the search is still running, the work is queued behind it before anything waits.
    """
    if not callable(finding):
        _refuse(finding, describe)
        return work()
    try:
        return work()
    finally:
        _refuse(finding(), describe)


def _refuse(position: int | None, describe: Callable[[int], str]) -> None:
    if position is not None:
        raise ValueError(describe(position))
