"""Affine grids and their transpose, a tile at a time and in float64.

Along a row, each element is ``slope * x + start``, with the slope and the start of its component.
Those repeat every `LANES` elements in either rank, so the compiler can vectorise one loop for both.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libcpp.algorithm cimport fill_n
from numpy cimport NPY_DOUBLE, PyArray_ITEMSIZE, PyArray_SIZE, PyArray_TYPE, ndarray

from cupyops.cpu.runtime.boundary cimport data, load_as, stage_as, store
from cupyops.cpu.runtime.counting cimport ceil_div, even_block, take_block
from cupyops.cpu.runtime.partials cimport add_up, partials_for
from cupyops.cpu.runtime.team cimport team_for
from cupyops.cpu.simd.loops cimport Half, Index, Span, floats, real

cnp.import_array()

cdef enum:
    LANES = 12
    TILE_POINTS = 8192
    TILE_COLUMNS = 512
    LONGEST_RUN = 3 * TILE_COLUMNS  # the elements in one row of a tile


cdef struct Grid:
    char* data
    Index itemsize, rank, depth, height, width
    bint aligned
    Index tile_rows, tile_columns, tiles  # Rows are counted through all of an item's slices.


cdef struct Tile:
    Index item
    Span rows, columns


def affine_grid(ndarray theta, lattice, ndarray grid):
    cdef ndarray matrices = load_as(theta, NPY_DOUBLE), values = stage_as(grid, PyArray_TYPE(grid))
    cdef Grid g = _describe(values, lattice)
    cdef const double* first = <double*>data(matrices)
    cdef Index task, tasks = len(grid) * g.tiles, entries = g.rank * (g.rank + 1)
    cdef int threads = team_for(PyArray_SIZE(grid), grid).threads
    for task in prange(tasks, nogil=True, num_threads=threads):
        _fill_tile(&g, _tile(&g, task), first + task // g.tiles * entries)
    store(values, grid)


def affine_grid_transpose(ndarray grid, lattice, ndarray theta):
    cdef ndarray values = load_as(grid, PyArray_TYPE(grid)), totals = stage_as(theta, NPY_DOUBLE)
    cdef Grid g = _describe(values, lattice)
    cdef ndarray partials = partials_for(g.tiles, totals)
    cdef double* first = <double*>data(partials)
    cdef Index task, batch = len(grid), entries = g.rank * (g.rank + 1)
    cdef int threads = team_for(PyArray_SIZE(grid), grid).threads
    for task in prange(batch * g.tiles, nogil=True, num_threads=threads):
        _sum_tile(&g, _tile(&g, task), first + (task % g.tiles * batch + task // g.tiles) * entries)
    add_up(partials, totals)
    store(totals, theta)


cdef Grid _describe(ndarray values, lattice) except *:
    cdef Grid g
    g.data, g.itemsize = <char*>data(values), PyArray_ITEMSIZE(values)
    g.rank, g.aligned = len(lattice.size), lattice.aligned
    g.depth, g.height, g.width = (1, *lattice.size)[-3:]
    g.tile_columns = even_block(g.width, TILE_COLUMNS)
    g.tile_rows = even_block(g.depth * g.height, TILE_POINTS // g.tile_columns)
    g.tiles = ceil_div(g.depth * g.height, g.tile_rows) * ceil_div(g.width, g.tile_columns)
    return g


cdef inline Tile _tile(const Grid* g, Index task) noexcept nogil:
    cdef Span columns = take_block(&task, g.tile_columns, g.width)
    cdef Span rows = take_block(&task, g.tile_rows, g.depth * g.height)
    return Tile(task, rows, columns)


cdef inline char* _run_at(const Grid* g, Tile tile, Index row) noexcept nogil:
    cdef Index point = (tile.item * g.depth * g.height + row) * g.width + tile.columns.start
    return g.data + point * g.rank * g.itemsize


cdef inline double _coordinate(const Grid* g, Index i, Index size) noexcept nogil:
    return <double>(2 * i + 1 - size) / max(size - g.aligned, 1)


cdef Index _list_columns(const Grid* g, Span columns, double* x) noexcept nogil:
    """Give each element of a run the x of its point, and count them."""
    cdef Index i
    for i in range(columns.count):
        fill_n(x + i * g.rank, g.rank, _coordinate(g, columns.start + i, g.width))
    return columns.count * g.rank


cdef void _fill_tile(const Grid* g, Tile tile, const double* theta) noexcept nogil:
    cdef double x[LONGEST_RUN]
    cdef float wide[LONGEST_RUN]
    cdef double entries[4][LANES]
    cdef double starts[LANES]
    cdef Index row, lane, j, count = _list_columns(g, tile.columns, x)
    cdef double y, z
    cdef char* run
    fill_n(&entries[2][0], <Index>LANES, 0.0)
    for lane in range(LANES):
        for j in range(g.rank + 1):
            entries[_term(g, j)][lane] = theta[lane % g.rank * (g.rank + 1) + j]
    for row in range(tile.rows.start, tile.rows.start + tile.rows.count):
        y, z = _coordinate(g, row % g.height, g.height), _coordinate(g, row // g.height, g.depth)
        for lane in range(LANES):
            starts[lane] = entries[1][lane] * y + entries[2][lane] * z + entries[3][lane]
        run = _run_at(g, tile, row)
        if g.itemsize == sizeof(double):
            _fill_run(count, x, entries[0], starts, <double*>run)
        elif g.itemsize == sizeof(float):
            _fill_run(count, x, entries[0], starts, <float*>run)
        else:
            _fill_run(count, x, entries[0], starts, &wide[0])
            floats.narrow(count, wide, <Half*>run)


cdef inline Index _term(const Grid* g, Index column) noexcept nogil:
    """Which of x, y, z and 1 a column of theta multiplies."""
    return 3 if column == g.rank else column


cdef inline void _fill_run(
    Index count, const double* x, const double* slopes, const double* starts, real* run
) noexcept nogil:
    cdef Index _, lane
    for _ in range(count // LANES):
        for lane in range(LANES):
            run[lane] = <real>(slopes[lane] * x[lane] + starts[lane])
        x, run = x + LANES, run + LANES
    for lane in range(count % LANES):
        run[lane] = <real>(slopes[lane] * x[lane] + starts[lane])


cdef void _sum_tile(const Grid* g, Tile tile, double* theta) noexcept nogil:
    cdef double x[LONGEST_RUN]
    cdef float wide[LONGEST_RUN]
    cdef double entries[4][LANES]
    cdef double sums[LANES]
    cdef Index row, lane, j, count = _list_columns(g, tile.columns, x)
    cdef double y, z
    cdef char* run
    for j in range(4):
        fill_n(&entries[j][0], <Index>LANES, 0.0)
    for row in range(tile.rows.start, tile.rows.start + tile.rows.count):
        fill_n(&sums[0], <Index>LANES, 0.0)
        run = _run_at(g, tile, row)
        if g.itemsize == sizeof(double):
            _sum_run(count, x, <double*>run, entries[0], sums)
        elif g.itemsize == sizeof(float):
            _sum_run(count, x, <float*>run, entries[0], sums)
        else:
            floats.widen(count, <Half*>run, wide)
            _sum_run(count, x, &wide[0], entries[0], sums)
        y, z = _coordinate(g, row % g.height, g.height), _coordinate(g, row // g.height, g.depth)
        for lane in range(LANES):
            entries[1][lane] += sums[lane] * y
            entries[2][lane] += sums[lane] * z
            entries[3][lane] += sums[lane]
    fill_n(theta, g.rank * (g.rank + 1), 0.0)
    for lane in range(LANES):
        for j in range(g.rank + 1):
            theta[lane % g.rank * (g.rank + 1) + j] += entries[_term(g, j)][lane]


cdef inline void _sum_run(
    Index count, const double* x, real* run, double* moments, double* sums
) noexcept nogil:
    _add_lanes(count, run, x, moments)
    _add_lanes(count, run, NULL, sums)


cdef inline void _add_lanes(Index count, real* run, const double* x, double* sums) noexcept nogil:
    """Add a run's elements to their lanes, each times its `x` if there is one."""
    cdef Index i, lane, whole = count // LANES
    for i in range(whole):
        for lane in range(LANES):
            sums[lane] += run[i * LANES + lane] * (x[i * LANES + lane] if x else 1.0)
    for i in range(whole * LANES, count):
        sums[i - whole * LANES] += run[i] * (x[i] if x else 1.0)
