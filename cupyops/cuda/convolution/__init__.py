"""Grouped convolution, its transpose, and the fully connected layer."""
