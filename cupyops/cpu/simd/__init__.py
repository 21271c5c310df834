"""The vector inner loops, built once for each instruction set."""
