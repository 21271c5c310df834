"""The counter gives the counts that are worked out here by hand."""

from pathlib import Path

import numpy as np
import pytest

from tests.cuda.host import counting
from tests.cuda.host.runner import Buffer
from tests.cuda.runtime import require_host_runner
from tests.cuda.standin.array import store

require_host_runner()

SOURCE = '#line 1 "counted.cu"\n' + Path(__file__).with_name("counted.cu").read_text()
SIZE = 4096
X, Y = "argument 0", "argument 3"


def aligned(values):
    return store(np.resize(np.float32(values), SIZE))._host


def count(name, step=1, shift=0, *, x=0, y=None, grid=1, block=32, **limits):
    y = aligned(0) if y is None else y
    arguments = [Buffer(aligned(x), None), np.int32(step), np.int32(shift), Buffer(y, None)]
    return counting.count(SOURCE, name, (grid,), (block,), arguments, **limits)


def totals(sites):
    """Give the requests, what they spend, and the least that they could."""
    rows = [(site.requests, site.spent, site.fewest) for site in sites]
    return tuple(map(sum, zip(*rows, strict=True)))


def in_memory(counts, memory):
    return totals(site for site in counts.sites if site.memory == memory)


def in_shared(counts, access="load"):
    return totals(site for site in counts.sites if site.is_shared and site.access == access)


@pytest.mark.parametrize(
    ("name", "step", "shift", "sectors", "fewest"),
    [
        ("strided", 1, 0, 4, 4),
        ("strided", 1, 1, 5, 4),
        ("strided", 1, 8, 4, 4),
        ("strided", -1, 31, 4, 4),
        ("strided", 2, 0, 8, 4),
        ("strided", 8, 0, 32, 4),
        ("strided", 100, 0, 32, 4),
        ("strided", 0, 0, 1, 1),
        ("halves", 1, 0, 2, 2),
        ("halves", 2, 0, 4, 2),
        ("some_lanes", 8, 0, 1, 1),
        ("some_lanes", 9, 0, 2, 2),
    ],
)
def test_sectors_of_one_request(name, step, shift, sectors, fewest):
    assert in_memory(count(name, step, shift), X) == (1, sectors, fewest)


def test_each_warp_of_each_block_makes_its_own_request():
    # A block of 48 is a warp of 4 sectors and one of 2.
    counts = count("strided", grid=3, block=48)
    assert in_memory(counts, X) == in_memory(counts, Y) == (6, 18, 18)
    assert [(site.access, site.lanes) for site in counts.sites] == [("load", 144), ("store", 144)]


def test_requests_of_other_sites_warps_and_iterations_are_kept_apart():
    counts = count("reads_once_then_in_a_loop", 3, block=256)
    assert in_memory(counts, X) == (8 * 4, 8 * 4 * 4, 8 * 4 * 4)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # Each request stays in one row of 4 sectors, of which 24 lanes need 3 and 16 lanes 2.
        ("skips_in_turn", (4, 16, 4 * 3)),
        ("continues", (4, 16, 4 * 3)),
        ("skips_a_call", (2, 8, 2 + 4)),
        ("breaks_from_an_inner_loop", (6, 24, 2 * (4 + 2 + 4))),
        ("returns_from_a_loop", (6, 24, 3 * (4 + 2))),
        ("branches", (2, 8, 2 + 2)),
        ("starts_apart", (2, 8 + 4, 4 + 2)),
    ],
)
def test_lanes_that_diverge_meet_where_a_warp_does(name, expected):
    assert in_memory(count(name), X) == expected


@pytest.mark.parametrize(
    ("name", "width", "expected"),
    [
        ("copies_a_vector", 16, (1, 16, 16)),
        ("copies_two_vectors", 16, (2, 2 * 32, 2 * 16)),
        ("copies_four_members", 4, (4, 4 * 16, 4 * 4)),
        ("copies_three_members", 4, (3, 3 * 12, 3 * 4)),
    ],
)
def test_a_struct_moves_in_pieces_as_wide_as_its_alignment(name, width, expected):
    counts = count(name)
    assert in_memory(counts, X) == in_memory(counts, Y) == expected
    assert {site.width for site in counts.sites} == {width}


@pytest.mark.parametrize(
    ("size", "step", "wavefronts", "fewest"),
    [
        (4, 1, 1, 1),
        (4, 0, 1, 1),  # a broadcast
        (4, 2, 2, 1),
        (4, 3, 1, 1),
        (4, 32, 32, 1),
        (4, 33, 1, 1),
        (2, 1, 1, 1),  # Two lanes share each word.
        (2, 2, 1, 1),
        (2, 4, 2, 1),
        (8, 1, 2, 2),
        (8, 2, 4, 2),
        (8, 16, 32, 2),
        (16, 1, 4, 4),
        (16, 2, 8, 4),
        (16, 8, 32, 4),
        (16, 9, 4, 4),
    ],
)
def test_wavefronts_of_one_request(size, step, wavefronts, fewest):
    assert in_shared(count(f"shares_{size}_bytes", step)) == (1, wavefronts, fewest)


@pytest.mark.parametrize(("pitch", "conflicts"), [(32, 32), (33, 1)])
def test_padding_rids_a_transpose_of_conflicts(pitch, conflicts):
    counts = count("transposes", pitch)
    assert in_shared(counts, "store") == (32, 32, 32)
    assert in_shared(counts, "load") == (32, 32 * conflicts, 32)
    assert in_memory(counts, X) == in_memory(counts, Y) == (32, 128, 128)


@pytest.mark.parametrize(("step", "sectors"), [(0, 1), (1, 4)])
def test_atomics_count_by_lane(step, sectors):
    counts = count("adds", step)
    assert [(site.access, site.lanes) for site in counts.sites] == 2 * [("atomic", 32)]
    assert in_memory(counts, Y) == (2, 2 * sectors, 2 * sectors)


def test_only_a_gather_varies_with_the_data():
    # Both orders touch the same sectors, so only the lanes' own offsets tell them apart.
    first, second = (count("gathers", x=order) for order in (range(32), range(31, -1, -1)))
    _, gather, _ = first.sites
    assert counting.varying(first, second) == [gather]
    assert counting.varying(first, count("gathers", x=range(32))) == []


@pytest.mark.parametrize("limit", [{"blocks": 3}, {"accesses": 2 * 64 + 1}])
@pytest.mark.parametrize(("finish", "written"), [(True, 10), (False, 3)])
def test_a_sample_is_of_whole_blocks(limit, finish, written):
    y = aligned(0)
    counts = count("strided", x=1, y=y, grid=10, finish=finish, **limit)
    assert (counts.blocks, counts.all_blocks) == (3, 10)
    assert in_memory(counts, X) == (3, 12, 12)
    assert y.sum() == written * 32


def test_a_site_is_named_by_each_call_on_the_way_to_it():
    sites = [site for site in count("skips_a_call").sites if site.memory == X]
    lines = SOURCE.splitlines()
    found = {
        tuple(lines[int(place.removeprefix("counted.cu:"))].strip() for place in places)
        for places in (counting.lines_of(SOURCE, site) for site in sites)
    }
    calls = ("if (id() % 2) y[id()] += at(x, 0);", "y[id()] += at(x, 1);")
    assert found == {(call, "return x[row * ROW + id()];") for call in calls}
