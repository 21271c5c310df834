"""Batch, instance, group and layer normalisation."""
