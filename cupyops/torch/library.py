"""Registering the primitives with `torch.library`, from their declarations."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import torch

from cupyops.autograd.matmul import Product
from cupyops.autograd.primitive import Primitive
from cupyops.functions.boxes.primitives import Suppress
from cupyops.functions.convolution.primitives import Linear
from cupyops.functions.elementwise.primitives import Softmax, SoftmaxGrad
from cupyops.torch import batching, derivatives, kernels, suppression, tracers
from cupyops.torch.calls import Kind, name_of

Rule: TypeAlias = Callable[..., Any]

# No function of `cupyops.torch` applies these to tensors.
_UNUSED = Product, Linear, Softmax, SoftmaxGrad, Suppress
_NOTATION = "str call, SymInt[] sizes, Scalar[]? scales"
_TAGS = (torch.Tag.pt2_compliant_tag,)

_LIBRARY = torch.library.Library("cupyops", "DEF")


def _descendants(base: Kind) -> Iterator[Kind]:
    for kind in base.__subclasses__():
        yield kind
        yield from _descendants(kind)


KINDS = [k for k in _descendants(Primitive) if hasattr(k, "kernel") and not issubclass(k, _UNUSED)]


def register() -> None:
    """Define ``torch.ops.cupyops``."""
    for kind in KINDS:
        _register_primitive(kind)
    name = suppression.NAME
    _LIBRARY.define(name + suppression.SCHEMA, tags=_TAGS + suppression.TAGS)
    _implement(name, suppression.compute, suppression.outline, suppression.map_over)
    _LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")


def _register_primitive(kind: Kind) -> None:
    name = name_of(kind)
    operands = [f"Tensor{'?' * role.optional} {key}" for key, role in kind.operands.items()]
    results = ", ".join(["Tensor"] * kind.result_count)
    _LIBRARY.define(f"{name}({', '.join(operands)}, {_NOTATION}) -> ({results})", tags=_TAGS)
    rules = kernels.compute, kernels.outline, batching.map_over
    _implement(name, *[partial(rule, kind) for rule in rules])
    record = tracers.uncompiled(partial(derivatives.record, kind))
    _LIBRARY.impl(name, record, "Autograd", with_keyset=True)


def _implement(name: str, compute: Rule, outline: Rule, map_over: Rule) -> None:
    for device in "CPU", "CUDA":
        _LIBRARY.impl(name, tracers.uncompiled(compute), device)
    torch.library.register_fake(f"cupyops::{name}", outline, lib=_LIBRARY)
    torch.library.register_vmap(f"cupyops::{name}", map_over, lib=_LIBRARY)
