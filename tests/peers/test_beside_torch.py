"""PyTorch and cupyops share one OpenMP runtime in a process."""

from tests.scripts import run_script


def test_child_that_imports_us_after_its_parent_ran_torch():
    run_script("""
        import sys, torch
        from tests.cpu.forking import convolve, in_child
        torch.set_num_threads(2)
        torch.ones(1 << 22).exp()
        assert "cupyops" not in sys.modules
        in_child(convolve)
        in_child(lambda: convolve(threads=4))
        convolve(threads=3)
        assert torch.get_num_threads() == 2
    """)


def test_torch_imported_after_us():
    run_script("""
        from tests.cpu.forking import convolve, in_child
        convolve(threads=2)
        import torch
        assert torch.ones(1 << 22).sum() == 1 << 22
        convolve()
        in_child(convolve)
    """)


def test_torch_lowers_our_default_but_not_a_chosen_count():
    script = """
        import torch, cupyops
        torch.set_num_threads(1)
        assert cupyops.get_num_threads() == 1
        cupyops.set_num_threads(2)
        assert (cupyops.get_num_threads(), torch.get_num_threads()) == (2, 1)
    """
    run_script(script, OMP_NUM_THREADS="2")
