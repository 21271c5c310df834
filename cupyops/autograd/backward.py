"""The backward pass."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from operator import attrgetter

import numpy as np

from cupyops.autograd.indexing import Index, IndexTranspose
from cupyops.autograd.locking import graph_lock
from cupyops.autograd.node import FunctionNode
from cupyops.autograd.records import Record
from cupyops.autograd.routines import is_dense
from cupyops.autograd.shapes import cast, widened
from cupyops.autograd.variable import Variable, check_like
from cupyops.core.arrays import Array, namespace, on_device, type_name
from cupyops.core.layouts import empty_in, memory_order
from cupyops.core.settings import Settings, config, using_config

_NO_GRAPH = (
    "backward: this variable has no graph, so no gradient is set. Compute it outside "
    "no_backprop_mode from a Variable that requires a gradient, and if it comes from grad or "
    "backward, pass them enable_double_backprop=True"
)
_UNRECORDED_GRADIENT = (
    "the output depends on a gradient that has no graph, so nothing passes through that gradient. "
    "Pass enable_double_backprop=True where it is computed, which overrides no_backprop_mode, or "
    "use its .detach() if it is meant as a constant"
)


def grad(
    outputs: Sequence[Variable],
    inputs: Sequence[Variable],
    grad_outputs: Sequence[Variable | Array | None] | None = None,
    *,
    enable_double_backprop: bool = False,
) -> list[Variable | None]:
    """Differentiate `outputs` with respect to `inputs`, and leave every ``.grad`` alone.

    Parameters
    ----------
    outputs, inputs : list or tuple of Variable
        An input need not be a leaf. Only the gradients that lead to one are computed.
    grad_outputs : list or tuple of Variable, array or None, optional
        The upstream gradient of each output, with its shape and dtype. The default is ones.
    enable_double_backprop : bool
        Record the backward pass, so that the results can be differentiated.

    Returns
    -------
    list of Variable or None
        The gradient of ``sum(output * grad_output)``, over all outputs, for each input. It is None
        for an input that they do not depend on, or that requires no gradient.

    Examples
    --------
    >>> x = cupyops.Variable(np.array([2.0]))
    >>> (gx,) = cupyops.grad([x**3], [x], enable_double_backprop=True)
    >>> gx.array, cupyops.grad([gx], [x])[0].array
    (array([12.]), array([12.]))
    """
    _check_variables("outputs", outputs)
    _check_variables("inputs", inputs)
    if grad_outputs is None:
        grad_outputs = [None] * len(outputs)
    _check_sequence("grad_outputs", grad_outputs)
    if len(grad_outputs) != len(outputs):
        raise ValueError(
            f"grad: expected grad_outputs to have one entry for each of {len(outputs)} outputs, "
            f"got {len(grad_outputs)}"
        )
    seeds = [_seed(y, grad_outputs[i], f"grad_outputs[{i}]") for i, y in enumerate(outputs)]
    roots, wanted = [y._record for y in outputs], [x._record for x in inputs]
    nodes = nodes_behind(roots)
    if _meets_unrecorded_gradient(nodes, roots, wanted):
        warnings.warn(f"grad: {_UNRECORDED_GRADIENT}", stacklevel=2)
    # A `with` block would be a twentieth of a small training step.
    previous, config.enable_backprop = config.enable_backprop, bool(enable_double_backprop)
    try:
        found = _propagate(nodes, zip(roots, seeds, strict=True), set(wanted))
        return list(_handed_over([found.get(record) for record in wanted], seeds))
    finally:
        config.enable_backprop = previous


def accumulate(output: Variable, retain_grad: bool, enable_double_backprop: bool) -> None:
    """Carry out `Variable.backward`."""
    if hasattr(retain_grad, "dtype") and retain_grad.dtype.kind == "f":
        raise TypeError(
            f"backward: expected retain_grad to be a bool, got {type_name(retain_grad)}; "
            "to give an upstream gradient, set .grad first"
        )
    upstream = output.grad_var
    if upstream is None and output.size != 1:
        raise ValueError(
            "backward: expected a variable of one element, or one whose .grad is set, "
            f"got shape {output.shape} and no .grad"
        )
    seed = _seed(output, upstream, "grad")
    nodes = nodes_behind([output._record])
    if not nodes:
        warnings.warn(_NO_GRAPH, stacklevel=3)
    elif _meets_unrecorded_gradient(nodes, [output._record], ()):
        warnings.warn(f"backward: {_UNRECORDED_GRADIENT}", stacklevel=3)
    receivers: dict[Record, Variable] = {}
    for node in nodes:
        for index in node._differentiable:
            record = node._records[index]
            if (retain_grad or record.creator is None) and (held := record.variable()) is not None:
                receivers[record] = held

    with using_config("enable_backprop", bool(enable_double_backprop)):
        found = _propagate(nodes, [(output._record, seed)], receivers)
        with graph_lock:
            _store([receivers[record] for record in found], found.values(), seed)
            if retain_grad and upstream is None and output.grad_var is None:
                output._grad_var = seed


def _store(variables: list[Variable], gradients: Iterable[Variable], seed: Variable) -> None:
    """Add to the gradient of each leaf, and replace that of any other variable."""
    totals = [
        x.grad_var + gradient if x.creator is None and x.grad_var is not None else gradient
        for x, gradient in zip(variables, gradients, strict=True)
    ]
    # Nothing is written until nothing can fail.
    for x, total in zip(variables, list(_handed_over(totals, [seed])), strict=True):
        x._grad_var = total


def nodes_behind(records: Iterable[Record]) -> list[FunctionNode]:
    """List the nodes that the records depend on, each after those that feed it."""
    nodes: dict[int, FunctionNode] = {}
    pending = list(records)
    while pending:
        node = pending.pop().creator
        if node is not None and id(node) not in nodes:
            nodes[id(node)] = node
            pending.extend([node._records[index] for index in node._differentiable])
    return sorted(nodes.values(), key=attrgetter("_graph_depth"))


def _meets_unrecorded_gradient(
    nodes: list[FunctionNode], roots: list[Record], ends: Collection[Record]
) -> bool:
    """Tell whether a path from the roots comes to such a gradient, before any of the `ends`."""
    records = [record for node in nodes for record in node._records] + roots
    if not [record for record in records if record is not None and record.is_unrecorded_gradient]:
        return False
    reached = set(roots)
    for node in reversed(nodes):
        if any(record in reached and record not in ends for record in node._output_records()):
            reached.update([node._records[index] for index in node._differentiable])
    return any(x.is_unrecorded_gradient and x.requires_grad and x not in ends for x in reached)


def _propagate(
    nodes: list[FunctionNode], seeds: Iterable[tuple[Record, Variable]], wanted: Collection[Record]
) -> dict[Record, Variable]:
    """Find the gradients of the wanted records. The others are freed as soon as they are used."""
    useful = {record for record in wanted if record.requires_grad}
    steps = []
    for node in nodes:
        targets = tuple([i for i in node._differentiable if node._records[i] in useful])
        if targets:
            steps.append((node, targets))
            useful.update([record for record in node._output_records() if record is not None])

    gradients: dict[Record, Variable] = {}
    parts: dict[Record, list[tuple[Index, Variable]]] = {}

    def add(contributions: Iterable[tuple[Record, Variable | None]]) -> None:
        for record, gradient in contributions:
            if gradient is not None and record in useful:
                earlier = gradients.get(record)
                gradients[record] = gradient if earlier is None else widened(earlier) + gradient

    def add_parts(record: Record) -> None:
        add([(record, _joined_parts(record, parts.pop(record)))])

    def take(record: Record | None) -> Variable | None:
        if record in parts:
            add_parts(record)
        if record is None or record not in gradients:
            return None
        total = cast(gradients.pop(record), record.dtype)  # A sum of float16 is rounded only now.
        if record in wanted:
            gradients[record] = total
        return total

    add(seeds)
    for node, targets in reversed(steps):
        upstream = tuple([take(y) for y in node._output_records()])
        if not isinstance(node, Index):
            add(_differentiate(node, targets, upstream))
        elif upstream[0] is not None:
            parts.setdefault(node._records[0], []).append((node, upstream[0]))
    for record in list(parts):
        add_parts(record)
    return {record: cast(gx, record.dtype) for record, gx in gradients.items() if record in wanted}


def _joined_parts(record: Record, parts: list[tuple[Index, Variable]]) -> Variable:
    """Add up the gradients of all the parts that were read from a variable, in one array."""
    settings = around = Settings.current()
    for node, _ in parts:
        settings = settings.joined(node._settings)
    transpose = IndexTranspose([node.key for node, _ in parts], record.shape)
    with nullcontext() if settings == around else settings.applied():
        return transpose.apply([gy for _, gy in parts])[0]


def _differentiate(
    node: FunctionNode, targets: tuple[int, ...], upstream: tuple[Variable | None, ...]
) -> list[tuple[Record, Variable | None]]:
    """Run one node's `backward`, on its device and with its settings, and check the results."""
    for gy in upstream:
        if gy is not None:
            break
    else:
        return []
    # A setting holds if it was asked for around either pass. The memory format is the forward's.
    around = Settings.current()
    with on_device(gy._array):
        if node._settings == around:
            results = node.backward(targets, upstream)
        else:
            with around.joined(node._settings).applied():
                results = node.backward(targets, upstream)
    return _checked(node, targets, results)


def _checked(
    node: FunctionNode, targets: tuple[int, ...], results: object
) -> list[tuple[Record, Variable | None]]:
    """Pair each target's record with its gradient, or raise unless that matches it."""
    function = f"{node.label}.backward"
    if not isinstance(results, (tuple, list)):
        raise TypeError(f"{function}: expected a tuple of gradients, got {type_name(results)}")
    for_each_input = len(results) == len(node._records)
    if not for_each_input and len(results) != len(targets):
        raise ValueError(
            f"{function}: expected a gradient for each of {len(targets)} targets or "
            f"{len(node._records)} inputs, got {len(results)}"
        )
    pairs = []
    for position, index in enumerate(targets):
        record, gx = node._records[index], results[index if for_each_input else position]
        name = f"the gradient of input {index}"
        if isinstance(gx, Variable):
            record.check_matches(function, name, gx._array)
        elif gx is not None:
            # An array would make every higher derivative silently zero.
            raise TypeError(f"{function}: expected {name} to be a Variable, got {type_name(gx)}")
        pairs.append((record, gx))
    return pairs


def _handed_over(
    gradients: Iterable[Variable | None], seeds: list[Variable]
) -> Iterator[Variable | None]:
    """Mark the gradients that have no graph, and copy those that share memory with another."""
    taken = {id(_owner(seed._array)) for seed in seeds}
    for gradient in gradients:
        if gradient is None:
            yield None
            continue
        array = gradient._array
        owner = id(_owner(array))
        read_only = isinstance(array, np.ndarray) and not array.flags.writeable
        if owner in taken or read_only or not is_dense(array):
            gradient = gradient.astype(gradient.dtype)
        else:
            taken.add(owner)
        gradient._record.is_unrecorded_gradient = not config.enable_backprop
        yield gradient


def _owner(array: Array) -> object:
    while getattr(array, "base", None) is not None:
        array = array.base
    return array


def _seed(output: Variable, given: object, name: str) -> Variable:
    if isinstance(given, Variable):
        check_like("grad", name, given.array, output)
        return given
    if given is None:
        y = output.array
        with on_device(y):
            given = empty_in(memory_order(y), namespace(y).ones, output.shape, output.dtype)
    return Variable(check_like("grad", name, given, output), requires_grad=False)


def _check_sequence(name: str, value: object) -> None:
    if not isinstance(value, (tuple, list)):
        raise TypeError(f"grad: expected {name} to be a list or tuple, got {type_name(value)}")


def _check_variables(name: str, values: Sequence[object]) -> None:
    _check_sequence(name, values)
    for index, value in enumerate(values):
        if not isinstance(value, Variable):
            raise TypeError(
                f"grad: expected {name}[{index}] to be a Variable, got {type_name(value)}"
            )
