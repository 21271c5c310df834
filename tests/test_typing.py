"""What a user's type checker sees: an array gives an array, and a Variable gives a Variable."""

import subprocess
import sys
from pathlib import Path

import cupyops
from cupyops.functions.operators import OPERATORS
from tests.families import gathered

HEADER = """\
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import cupyops
from cupyops import Variable

Array = NDArray[Any]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
a: NDArray[np.float32]
v: Variable
untyped: Any
flag: bool
"""
# Each {} is an operand. A call is tried with arrays alone, then with a Variable in each place.
CALLS = gathered("cases", "TYPED_CALLS")
EXACT = dict(gathered("cases", "EXACT_TYPES"))
COMPARISONS = {
    **{
        f"v {sign} {other}": "Mask"
        for sign in ("<", "<=", ">", ">=", "==", "!=")
        for other in ("0", "0.5", "np.float32(1)", "a")
    },
    **dict.fromkeys(["v < v", "0 < v", "0.5 >= v", "a < v", "np.float32(1) > v"], "Mask"),
    **dict.fromkeys(["v == v", "v != v", "v == None", "0.0 in v", "v in [v]"], "bool"),
    "v[v != 0] * (v > 1)": "Variable",
    "{v: 1}": "dict[Variable, int]",
}
REFUSED = ["conv2d([1.0], a)", "max_pool2d(a, 2.5)", "max_pool2d(a, 2, strides=2)"]


def expectations():
    yield from EXACT.items()
    for call in CALLS:
        places = range(call.count("{}"))
        yield call.format(*"a" * len(places)), "Array"
        for variable in places:
            yield call.format(*("v" if place == variable else "a" for place in places)), "Variable"


def test_every_operator_is_listed():
    called = {call.partition("(")[0] for call, _ in expectations()}
    assert set(OPERATORS) <= called


def test_mypy_infers_each_result(tmp_path):
    lines = [f"assert_type(cupyops.{call}, {kind})" for call, kind in expectations()]
    lines += [f"assert_type({comparison}, {kind})" for comparison, kind in COMPARISONS.items()]
    # Under --strict, an ignore that is not needed is itself an error.
    lines += [f"cupyops.{call}  # type: ignore" for call in REFUSED]
    (tmp_path / "user.py").write_text(HEADER + "\n".join(lines) + "\n")
    options = ["--strict", "--pretty", "--follow-imports=silent", "--config-file="]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *options, f"--cache-dir={tmp_path}", tmp_path / "user.py"],
        cwd=Path(cupyops.__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
