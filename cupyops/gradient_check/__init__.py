"""Checking derivatives of any order against finite differences."""

from cupyops.gradient_check.checks import check_backward, check_double_backward
from cupyops.gradient_check.differences import numerical_grad

__all__ = ["check_backward", "check_double_backward", "numerical_grad"]
