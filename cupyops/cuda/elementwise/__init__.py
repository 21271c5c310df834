"""Activations and softmax."""

from cupyops.cuda.elementwise.activations import activate, activation_grad
from cupyops.cuda.elementwise.probabilities import softmax, softmax_grad

__all__ = ["activate", "activation_grad", "softmax", "softmax_grad"]
