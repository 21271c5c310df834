"""The public functions of `cupyops.torch`, a module for each family."""
