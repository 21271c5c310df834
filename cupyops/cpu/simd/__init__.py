"""The instruction sets, and the vector loops that are built once for each."""
