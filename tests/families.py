"""The families of operators. Each has a folder here, named as in the package.

Its `reference.py` holds slow, obvious NumPy versions of the operators, which share no code with the
package. Each takes its operator's arguments and serves every rank; pooling takes the rank first.
Sums are float64 whatever the input's dtype. Nothing is checked.
"""

import importlib
from pathlib import Path

FAMILIES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/reference.py"))


def of_each_family(module):
    """Import the module of this name from each family's folder."""
    return [importlib.import_module(f"tests.{family}.{module}") for family in FAMILIES]
