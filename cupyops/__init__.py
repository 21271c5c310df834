"""Vision operators for CuPy and NumPy arrays, with derivatives of every order."""
