"""Activations and softmax."""

from cupyops.cpu.elementwise.activations import activate, activation_grad
from cupyops.cpu.elementwise.probabilities import softmax, softmax_grad

__all__ = ["activate", "activation_grad", "softmax", "softmax_grad"]
