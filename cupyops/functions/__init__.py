"""The operators: for each family, its argument checks, its nodes and its public functions."""
