"""Activations, and the joining, broadcasting and summing of arrays."""
