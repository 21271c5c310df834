"""Planning a call once, and replaying the plan.

Choosing kernels and packing their arguments takes far longer than launching them, and depends on
no values. So a `planned` function runs once for each kind of call, on outlines of its arrays.
What it queues becomes a flat list of CuPy calls, and later calls only run down that list.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import cupy

from cupyops.core.settings import config
from cupyops.cuda.runtime.outlines import Draft, Outline, Step

# The widest vector that a kernel loads. CuPy's own allocations are aligned to more.
ALIGNMENT = 32
MOST_PLANS = 4096

_Function = TypeVar("_Function", bound=Callable[..., None])
# A function, what selects its argument from the slots, and the slot for its result.
Instruction: TypeAlias = tuple[Callable[[Any], object], Callable[[list[Any]], Any], int]


def planned(function: _Function) -> _Function:
    """Plan a function of arrays and hashable options, of which the first is an array.

    It may depend on those and on ``config.deterministic``, and on nothing else that changes.
    """

    @functools.wraps(function)
    def run(*arguments: Any) -> None:
        if type(arguments[0]) is Outline:  # It is part of a larger plan.
            return function(*arguments)
        traits: list[Any] = []
        for x in arguments:
            if isinstance(x, cupy.ndarray):
                data = x.data
                traits.append((data.device_id, x.shape, x.dtype, x.strides, data.ptr % ALIGNMENT))
            else:
                traits.append((x,))
        plan = _plan(function, config.deterministic, *traits)
        if plan.device == cupy.cuda.runtime.getDevice():
            return plan.run(arguments)
        with cupy.cuda.Device(plan.device):
            return plan.run(arguments)

    return cast(_Function, run)


def queue(function: Callable[..., object], *arguments: Any) -> None:
    """Have the plan call a function, with arrays in place of the outlines among its arguments."""
    queue_step(Step(lambda values: function(*values), arguments))


def queue_step(step: Step) -> None:
    """Add a step to the plan that its outlines belong to."""
    next(x for x in step.arguments if isinstance(x, Outline)).draft.steps.append(step)


def forget() -> None:
    """Drop every plan, as is needed after changing a limit that plans depend on."""
    _plan.cache_clear()


class Plan(NamedTuple):
    """Instructions that work on a list of slots: the call's arguments, and then `slots`."""

    device: int
    slots: list[Any]
    instructions: list[Instruction]

    def run(self, arguments: tuple[Any, ...]) -> None:
        """Queue the work on the current device and stream."""
        slots = [*arguments, *self.slots]
        for function, select, target in self.instructions:
            slots[target] = function(select(slots))


class _Assembly:
    """Turns steps into instructions. Each view or temporary array is made when first needed."""

    def __init__(self, steps: list[Step], parameters: Sequence[Any]) -> None:
        self.slots: list[Any] = [None] * len(parameters)
        self.instructions: list[Instruction] = []
        self._slot_of = {x: i for i, x in enumerate(parameters) if isinstance(x, Outline)}
        self._live: list[Outline] = []
        self._last_use = {
            outline: now
            for now, step in enumerate(steps)
            for outline in _with_sources(step.arguments)
        }
        unused = self._new_slot(None)
        for now, (function, arguments) in enumerate(steps):
            slots = [self._provide(x, now) for x in arguments]
            self.instructions.append((function, _tuple_getter(slots), unused))

    def _new_slot(self, value: Any) -> int:
        self.slots.append(value)
        return len(self.slots) - 1

    def _provide(self, value: Any, now: int) -> int:
        """Give the slot of a constant or of an array, after any instructions that make it."""
        if not isinstance(value, Outline):
            return self._new_slot(value)
        if value.derive and value not in self._slot_of:
            if not isinstance(value.source, Outline):
                self._drop_spent(now)
            select = operator.itemgetter(self._provide(value.source, now))
            self._slot_of[value] = self._new_slot(None)
            self.instructions.append((value.derive, select, self._slot_of[value]))
            self._live.append(value)
        return self._slot_of[value]

    def _drop_spent(self, now: int) -> None:
        """Let the next allocation reuse the memory that no later step needs."""
        for outline in [x for x in self._live if self._last_use[x] < now]:
            self._live.remove(outline)
            self.instructions.append((_nothing, _nothing, self._slot_of[outline]))


@functools.lru_cache(MOST_PLANS)
def _plan(function: Callable[..., None], deterministic: bool, *traits: tuple[Any, ...]) -> Plan:
    devices = sorted({each[0] for each in traits if len(each) > 1})
    if len(devices) > 1:
        raise TypeError(f"{function.__name__}: expected arrays on one GPU, got GPUs {devices}")
    draft = Draft(devices[0], [])
    parameters = [Outline(draft, *each[1:]) if len(each) > 1 else each[0] for each in traits]
    function(*parameters)
    assembly = _Assembly(draft.steps, parameters)
    return Plan(draft.device, assembly.slots[len(parameters) :], assembly.instructions)


def _with_sources(values: Iterable[Any]) -> Iterable[Outline]:
    for value in values:
        while isinstance(value, Outline):
            yield value
            value = value.source


def _tuple_getter(slots: list[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    if len(slots) == 1:
        return lambda values: (values[slots[0]],)
    return operator.itemgetter(*slots)


def _nothing(_: object) -> None:
    return None
