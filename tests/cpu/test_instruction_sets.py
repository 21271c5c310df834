import pytest

from cupyops.cpu.simd import isa
from tests.scripts import run_script

REPORT = """
    import numpy as np
    from cupyops.cpu.simd import loops
    from cupyops.cpu.simd import isa
    print(isa.active(), 4 * loops.lanes_of(np.ones(1, np.float32)))
"""


@pytest.mark.parametrize("name", isa.available())
def test_each_can_be_forced(name):
    (chosen,) = (entry for entry in isa.INSTRUCTION_SETS if entry.name == name)
    assert run_script(REPORT, CUPYOPS_CPU_ISA=name).stdout == f"{name} {chosen.vector_bytes}\n"


def test_default_is_the_fastest():
    assert run_script(REPORT, CUPYOPS_CPU_ISA=None).stdout.split()[0] == isa.available()[-1]


def test_one_that_cannot_run_is_refused():
    error = run_script(REPORT, check=False, CUPYOPS_CPU_ISA="mmx").stderr
    assert "ValueError: CUPYOPS_CPU_ISA: expected" in error
    assert f"{isa.available()[-1]}), got 'mmx'" in error
    assert "CUPYOPS_BUILD_ISAS=all" in error


def test_a_build_for_another_processor_is_refused(monkeypatch):
    monkeypatch.setattr(isa, "available", list)
    with pytest.raises(ImportError, match="built for another processor"):
        isa.active.__wrapped__()
