"""FunctionNode, and the ways to apply one."""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cupyops.autograd.locking import graph_lock
from cupyops.autograd.records import Record
from cupyops.autograd.variable import Variable
from cupyops.core.arrays import Array, check_array, check_same_device, on_device, type_name
from cupyops.core.settings import Settings, config

Gradients: TypeAlias = Sequence[Variable | None]


class Input:
    """What a node knows of one input. `data` is its array if that was retained, or else None."""

    def __init__(self, record: Record, data: Array | None) -> None:
        self._record, self.data = record, data
        self.shape, self.dtype = record.shape, record.dtype
        self.requires_grad, self.creator = record.requires_grad, record.creator

    def get_variable(self) -> Variable:
        """Give the input as a Variable, at its place in the graph."""
        variable = self._record.variable()
        if variable is not None and (self.data is None or self.data is variable.array):
            return variable
        if self.data is None:
            raise RuntimeError(
                "get_variable: this input has been freed; call retain_inputs in forward to keep it"
            )
        return Variable._recall(self.data, self._record)


class FunctionNode:
    """One differentiable step. Subclass it, and make a new instance for each use.

    `forward` maps arrays to arrays. `backward` maps Variables to Variables, so it can itself be
    differentiated. An input or an output may be None, and keeps its position.

    Examples
    --------
    >>> class Cube(cupyops.FunctionNode):
    ...     def forward(self, inputs):
    ...         self.retain_inputs((0,))
    ...         return (inputs[0] ** 3,)
    ...
    ...     def backward(self, target_input_indexes, grad_outputs):
    ...         (x,) = self.get_retained_inputs()
    ...         return (3 * x**2 * grad_outputs[0],)
    >>> x = cupyops.Variable(np.array([2.0]))
    >>> cupyops.grad(Cube().apply((x,)), [x])
    [Variable(array([12.]))]
    """

    # Defaults live on the class, so a subclass's `__init__` need not call this one's.
    _records: tuple[Any, ...] = ()
    _assigned_inputs: tuple[Any, ...] = ()
    _output_references: "Sequence[weakref.ref[Record] | None]" = ()
    _differentiable: tuple[int, ...] = ()
    _graph_depth = 0
    _input_indexes: tuple[int, ...] = ()
    _output_indexes: tuple[int, ...] = ()
    _kept_inputs: dict[int, Array]
    _kept_outputs: dict[int, Array]
    _settings: Settings

    @property
    def label(self) -> str:
        """The name that error messages use."""
        return type(self).__name__

    @property
    def inputs(self) -> tuple[Any, ...]:
        """In `backward`, an `Input` for each input that was not None."""
        if not self._records:
            return self._assigned_inputs
        return tuple(
            [
                None if record is None else Input(record, self._kept_inputs.get(index))
                for index, record in enumerate(self._records)
            ]
        )

    @inputs.setter
    def inputs(self, value: tuple[Any, ...]) -> None:
        self._assigned_inputs = value  # A subclass may use the name until the node joins a graph.

    def apply(self, inputs: Sequence[Variable | Array]) -> tuple[Variable, ...]:
        """Run `forward` on Variables or arrays, and join the results to the graph."""
        if not isinstance(inputs, (tuple, list)):
            raise TypeError(
                f"{self.label}.apply: expected inputs to be a tuple or list, "
                f"got {type_name(inputs)}"
            )
        if self._records:
            raise RuntimeError(f"{self.label}.apply: this node is in a graph; make a new one")
        arrays, differentiable = list(inputs), []
        for index, x in enumerate(inputs):
            if isinstance(x, Variable):
                arrays[index] = x._array
                if x._record.requires_grad:
                    differentiable.append(index)
        self._differentiable = tuple(differentiable) if config.enable_backprop else ()
        results = self._run(tuple(arrays))
        outputs: list[Any] = [
            None if y is None else Variable(y, requires_grad=bool(differentiable)) for y in results
        ]
        if self._differentiable:
            self._join_graph(inputs, outputs)
        return tuple(outputs)

    def check_type_forward(self, inputs: tuple[Array, ...]) -> None:
        """Raise if the input arrays will not do. By default, any will."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Compute a tuple of arrays. By default, call `forward_cpu` or `forward_gpu`."""
        if all(x is None or isinstance(x, np.ndarray) for x in inputs):
            return self.forward_cpu(inputs)
        return self.forward_gpu(inputs)

    def forward_cpu(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Compute `forward` on NumPy arrays."""
        raise NotImplementedError(f"{self.label} defines neither forward nor forward_cpu")

    def forward_gpu(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        """Compute `forward` on CuPy arrays."""
        raise NotImplementedError(f"{self.label} defines neither forward nor forward_gpu")

    def backward(
        self, target_input_indexes: tuple[int, ...], grad_outputs: tuple[Any, ...], /
    ) -> Gradients:
        """Give a Variable, or None for zero, for each target or else for each input.

        `grad_outputs` holds a Variable for each output, or None for one that was not used.
        """
        raise NotImplementedError(f"{self.label} defines no backward, so it has no derivative")

    def needs_grad(self, index: int) -> bool:
        """Tell, in `forward`, whether `backward` may be asked for an input's gradient."""
        return index in self._differentiable

    def retain_inputs(self, indexes: Iterable[int]) -> None:
        """Say, in `forward`, which inputs `backward` needs. They are not copied."""
        self._input_indexes = tuple(indexes)

    def retain_outputs(self, indexes: Iterable[int]) -> None:
        """Say, in `forward`, which outputs `backward` needs. They are not copied."""
        self._output_indexes = tuple(indexes)

    def get_retained_inputs(self) -> tuple[Variable, ...]:
        """Return the retained inputs, in the order that `retain_inputs` named them."""
        return tuple([self.retained_input(index) for index in self._input_indexes])

    def get_retained_outputs(self) -> tuple[Variable, ...]:
        """Return the retained outputs, in the order that `retain_outputs` named them."""
        return tuple([self._retained_output(index) for index in self._output_indexes])

    def retained_input(self, index: int) -> Any:
        """Return one input by its position, or None if it was None or was not retained."""
        array = self._kept_inputs.get(index)
        return None if array is None else Variable._recall(array, self._records[index])

    def unchain(self) -> None:
        """Leave the graph: the outputs become leaves, and the retained arrays are let go."""
        for record in self._output_records():
            if record is not None:
                record.creator = None
        self._records = self._output_references = ()
        self._kept_inputs, self._kept_outputs = {}, {}

    def _run(self, arrays: tuple[Array, ...]) -> tuple[Array, ...]:
        """Run `forward` on the arrays' device, and check what goes in and what comes out."""
        for array in arrays:
            if type(array) is not np.ndarray and array is not None:
                arrays = self._check_arrays("input", arrays)
                with on_device(next(x for x in arrays if x is not None)):
                    self.check_type_forward(arrays)
                    results = self.forward(arrays)
                break
        else:
            self.check_type_forward(arrays)
            results = self.forward(arrays)
        if not isinstance(results, tuple):
            raise TypeError(
                f"{self.label}: expected forward to return a tuple, got {type_name(results)}"
            )
        for result in results:
            if type(result) is not np.ndarray:
                # This also turns the scalars that NumPy gives for 0-d arrays back into arrays.
                return self._check_arrays("output", results)
        return results

    def _check_arrays(self, role: str, values: tuple[object, ...]) -> tuple[Array, ...]:
        arrays = {}
        for index, value in enumerate(values):
            name = f"{role} {index}"
            arrays[name] = None if value is None else check_array(self.label, name, value)
        check_same_device(self.label, arrays)
        return tuple(arrays.values())

    def _join_graph(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        inputs = [
            x if x is None or isinstance(x, Variable) else Variable(x, requires_grad=False)
            for x in inputs
        ]
        self._kept_inputs = _arrays_at(inputs, self._input_indexes)
        self._kept_outputs = _arrays_at(outputs, self._output_indexes)
        self._settings = Settings.current()
        self._records = tuple([None if x is None else x._record for x in inputs])
        for index in self._differentiable:
            creator = self._records[index].creator
            if creator is not None:
                self._graph_depth = max(self._graph_depth, creator._graph_depth + 1)
        self._output_references = [self._adopt(y) for y in outputs]

    def _adopt(self, output: Variable | None) -> "weakref.ref[Record] | None":
        if output is None or not output._record.requires_grad:
            return None
        output._record.creator = self
        return weakref.ref(output._record)

    def _output_records(self) -> list[Record | None]:
        return [None if reference is None else reference() for reference in self._output_references]

    def _retained_output(self, index: int) -> Any:
        array = self._kept_outputs.get(index)
        if array is None:
            return None
        with graph_lock:
            record = self._output_records()[index]
            if record is not None:
                return Variable._recall(array, record)
            # Nothing used this output, so its record has gone. The next derivative still needs
            # one, and every thread must get the same.
            output, references = Variable(array), list(self._output_references)
            references[index] = self._adopt(output)
            self._output_references = references
            return output


def call_all(node: FunctionNode, *inputs: object) -> tuple[Any, ...]:
    """Apply a node. With no Variable among the inputs, give plain arrays and keep nothing."""
    for operand in inputs:
        if isinstance(operand, Variable):
            return node.apply(inputs)
    return node._run(inputs)


def call(node: FunctionNode, *inputs: object) -> Any:
    """Apply a node as `call_all` does, and give its first output."""
    for operand in inputs:
        if isinstance(operand, Variable):
            return node.apply(inputs)[0]
    return node._run(inputs)[0]


def _arrays_at(variables: Sequence[Any], indexes: tuple[int, ...]) -> dict[int, Array]:
    return {index: variables[index]._array for index in indexes if variables[index] is not None}
