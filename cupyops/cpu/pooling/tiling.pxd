# How `separable` takes a job: its lanes, its method along x, its tiles and their scratch space.
#
# For a sum, all of this follows from the shapes and the working dtype. So neither the threads nor
# the arrays' layouts can change a bit.

from numpy cimport PyArray_ISFLOAT, PyArray_ITEMSIZE, PyArray_SIZE, ndarray

from cupyops.cpu.pooling.axes cimport (
    PIECES,
    SLIDING,
    SPREADING,
    Axis,
    is_whole,
    most_taps,
    overlap,
    reach,
)
from cupyops.cpu.pooling.jobs cimport Job, inputs_of
from cupyops.cpu.pooling.loops cimport Reduction, TileLoops, doubles, floats
from cupyops.cpu.runtime.boundary cimport rectangle_of
from cupyops.cpu.runtime.counting cimport ceil_div, even_block, round_up
from cupyops.cpu.simd.loops cimport Index, Span


cdef enum:
    MOST_OVERLAP = 13  # beyond it, windows are folded or swept
    # Adding more float32 terms than this, one after another, could break the error bound.
    LONGEST_RUN = 128
    CACHED_ROWS = 32
    UNFOLDED_TAPS = 8  # kMostTaps of lines.hpp
    WIDEST_VECTOR = 16  # of float32
    LONGEST_NARROW_SPAN = 1 << 26  # positions in a tile must fit a lane, with room to spare
    # Sizes in elements of four bytes. Narrower ones count for less.
    LONGEST_TILE = 2048  # outputs along an axis
    SHORT_ROW = 512
    SHORTEST_ROW = 256  # that is worth halving
    BRICK_SIDE = 64
    LONGEST_ROW = 1 << 14  # inputs along x
    ROWS_BUDGET = 1 << 12  # between the x and y passes
    SLICES_BUDGET = 1 << 15  # between the y and z passes
    STAGE_BUDGET = 1 << 12
    TASK_WORK = 1 << 14  # pays for a tile's tables
    LARGE_TASK = 1 << 18
    WIDE_GAP = 1 << 10  # between windows, and worth a new tile to skip
    # Sizes in bytes.
    CACHED_SCRATCH = 3 << 18
    SMALL_SCRATCH = 11 << 18
    MARGIN = 512  # round each buffer, for vectors that stray


cdef enum Method:
    UNPOOLED  # the pass along y reads the input itself
    COLUMNS  # straight from the rows; see columns.hpp
    LINES  # from padded copies; see lines.hpp
    PIXELS  # with each pixel as a short row of channels


cdef struct Buffer:
    Index values, indices  # bytes into a thread's scratch
    Index pitch


cdef struct Tiling:
    const TileLoops* simd
    const TileLoops* index_simd
    Method method
    bint sweeps[3]
    bint pools_depth
    bint stages_inputs, stages_results
    bint is_transposed  # whether the input lies along the outer axis, and is read in bricks
    Index tile[3]
    # A task walks along the outermost pooled axis in parts, and keeps what the next part shares.
    Index outer, part
    Index chunk  # the rows that go along x together
    Buffer stage, work, rows, slices, results
    Index spans[3]
    Index brick, running, row_factors, column_factors, bytes


cdef inline bint _runs_along_a_row(const Job* job, Index axis) noexcept:
    return axis == 2 and job.channels == 1


cdef inline Index longest_piece(const Job* job, Index axis) noexcept:
    """The most taps that a window may have, unless it is swept."""
    if _runs_along_a_row(job, axis):  # such a window is summed pairwise
        return LONGEST_ROW
    return LONGEST_RUN if job.reduction == Reduction.Sum else 4 * LONGEST_RUN


cdef inline bint is_swept(const Job* job, Index axis) noexcept:
    """A little overlap is enough where a window outgrows the cache, or would be cut in pieces."""
    cdef Index longest = LONGEST_ROW if _runs_along_a_row(job, axis) else CACHED_ROWS
    return overlap(job.axes + axis) > (2 if most_taps(job.axes + axis) > longest else MOST_OVERLAP)


cdef inline bint _sweeps(const Tiling* plan) noexcept:
    return plan.sweeps[0] or plan.sweeps[1] or plan.sweeps[2]


cdef inline void choose_methods(const Job* job, ndarray x, bint has_indices, Tiling* plan) noexcept:
    """Choose the lanes and the methods. With `has_indices`, the inputs bring their own."""
    cdef const Axis* across = job.axes + 2
    cdef bint indexed = job.reduction == Reduction.Argmax, lines = _fits_lines(job)
    cdef bint wide = PyArray_ITEMSIZE(x) == 8 or reach(across, 1) > LONGEST_NARROW_SPAN or (
        indexed and job.index_limit >> 31
    )
    plan.simd = plan.index_simd = &doubles.integer_tiles if wide else &floats.integer_tiles
    if PyArray_ISFLOAT(x):
        plan.simd = &doubles.real_tiles if wide else &floats.real_tiles
    elif PyArray_ITEMSIZE(x) <= 2 and not indexed and (lines or job.channels > 1):
        plan.simd = &floats.narrow_tiles[<int>rectangle_of(x).element]

    cdef Index i
    for i in range(3):
        plan.sweeps[i] = is_swept(job, i)
    plan.pools_depth = job.axes[0].size > 1 or not is_whole(job.axes)
    plan.outer = 0 if plan.pools_depth else 1
    if plan.sweeps[2] or job.channels > 1 or plan.simd.itemsize < 4 or has_indices:
        plan.method = LINES if lines else PIXELS
    else:
        plan.method = LINES if lines and _prefers_lines(job, x) else COLUMNS


cdef inline bint _prefers_lines(const Job* job, ndarray x) noexcept:
    cdef const Axis* axis = job.axes + 2
    cdef bint same_bits = axis.kernel <= UNFOLDED_TAPS or job.reduction != Reduction.Sum
    if axis.kind == SPREADING:
        return axis.kernel <= MOST_OVERLAP
    if axis.stride <= 2:  # a lone row would spend its time on the list of its windows
        return PyArray_SIZE(x) < 4 * axis.size and same_bits and axis.dilation == 1
    return overlap(axis) > 2 and reach(axis, 1) < WIDEST_VECTOR


cdef inline bint _fits_lines(const Job* job) noexcept:
    """Say whether the windows along x are evenly spaced, and not mostly padding."""
    cdef const Axis* axis = job.axes + 2
    if axis.kind != SLIDING and axis.kind != SPREADING or job.channels > 1 and axis.stride > 1:
        return False
    cdef Index length = axis.size if axis.kind == SLIDING else axis.outputs
    return max(axis.stride, _line_length(axis, axis.outputs)) <= 4 * length + 64


cdef inline bint slides(const Axis* axis, Index widest_stride) noexcept:
    return axis.kind == SLIDING and axis.stride <= widest_stride


cdef inline Index _line_length(const Axis* axis, Index outputs) noexcept:
    """Count the pixels in a padded row, once it is spread. It is a multiple of the stride."""
    cdef Index span = (axis.kernel - 1) * axis.dilation + 1
    if axis.kind == SLIDING:
        return round_up((outputs - 1) * axis.stride + span, axis.stride)
    return round_up(outputs + span + axis.stride - 2, axis.stride)


cdef inline void choose_tiles(const Job* job, Index itemsize, Tiling* plan) noexcept:
    """Begin with tiles that stay in cache or else dwarf their halos, and halve while that pays."""
    cdef const Axis* axes = &job.axes[0]
    cdef Index scale = max(4 // plan.simd.itemsize, 1), channels = job.channels
    cdef Index most = LONGEST_TILE * scale // channels, budget = ROWS_BUDGET * scale
    if plan.method == LINES or plan.method == PIXELS or axes[2].outputs > SHORT_ROW:
        budget *= 4
    if job.reduction == Reduction.Argmax:
        most, budget = most // 2, max(budget // 2, ROWS_BUDGET)
    cdef bint same_bits = job.reduction != Reduction.Sum or slides(axes + 2, 2)
    if plan.is_transposed and same_bits and not _sweeps(plan):
        most, budget = BRICK_SIDE * scale, BRICK_SIDE * (8 if plan.pools_depth else 128) * scale
    if axes[2].dilation > 1 and not _skips_gaps(job, plan):
        most = max(most, reach(axes + 2, 1) // axes[2].stride)
    cdef Index row = LONGEST_ROW // channels
    plan.tile[2] = _tile_within(axes + 2, row, max(most, WIDEST_VECTOR), channels, plan.sweeps[2])
    row = reach(axes + 2, plan.tile[2]) * channels
    most = min(4 * TASK_WORK * scale // row, budget // _row_pitch(job, plan))
    plan.tile[1] = _tile_within(axes + 1, most, LONGEST_TILE, row, plan.sweeps[1])
    most = SLICES_BUDGET * scale // (plan.tile[1] * plan.tile[2] * channels)
    row *= reach(axes + 1, plan.tile[1])
    plan.tile[0] = _tile_within(axes, most, LONGEST_TILE, row, plan.sweeps[0])
    while _halve_a_tile(job, itemsize, plan):
        pass
    _lay_out(job, plan, True)


cdef inline bint _skips_gaps(const Job* job, const Tiling* plan) noexcept:
    """Say whether dilated windows along x cost only their taps, and not their whole span."""
    return job.axes[2].dilation > 1 and plan.method == COLUMNS and not plan.stages_inputs


cdef inline Index _tile_within(
    const Axis* axis, Index inputs, Index outputs, Index inner, bint sweeps
) noexcept:
    """The longest even tile within both limits, or else just a few windows long.

    One step along the axis passes `inner` inputs.
    """
    cdef Index window = reach(axis, 1), tile = axis.outputs
    if axis.kind == PIECES or axis.kind == SLIDING and axis.stride - window > WIDE_GAP // inner:
        return 1
    inputs = max(inputs, (16 if sweeps else 2) * window)
    if sweeps:
        tile = min(tile, max(outputs, 16 * axis.kernel * axis.dilation))
    else:  # a transpose may have far more outputs than inputs
        tile = min(tile, outputs, 4 * inputs)
    while reach(axis, tile) > inputs:
        tile = tile * 3 // 4
    return even_block(axis.outputs, tile)


cdef inline bint _halve_a_tile(const Job* job, Index itemsize, Tiling* plan) noexcept:
    """Halve the tile along the axis where that adds the least halo, if it is worth as much."""
    cdef const Axis* axes = &job.axes[0]
    cdef Index i, tiles = 1, work = job.channels, cheapest = -1
    cdef Index row = reach(axes + 2, plan.tile[2]) * job.channels
    for i in range(3):
        tiles *= ceil_div(axes[i].outputs, plan.tile[i])
        work *= max(reach(axes + i, plan.tile[i]), plan.tile[i])
    if work * plan.simd.itemsize <= SLICES_BUDGET:
        return False
    _lay_out(job, plan, job.reduction != Reduction.Sum)
    # By what factor the inputs that are read may grow, for each reason to halve.
    cdef double growth, least = 2, for_threads = 0, for_space = 0
    if work > LARGE_TASK:
        for_threads = 1.5 if tiles < 2 else 1.15 if tiles < 8 else 1.02
    if plan.bytes > CACHED_SCRATCH:
        for_space = 1.15
    if plan.bytes > max(SMALL_SCRATCH, inputs_of(job) * itemsize // 64):
        for_space = 1.4
    for i in range(3):
        if plan.tile[i] == 1 or i == 2 and row <= SHORTEST_ROW:
            continue
        growth = _inputs_read(axes + i, ceil_div(plan.tile[i], 2))
        growth /= _inputs_read(axes + i, plan.tile[i])
        if i == 2 and _skips_gaps(job, plan) and plan.tile[2] > SHORTEST_ROW:
            growth = 1.1
        if growth < least and (
            growth < for_threads
            or growth < for_space and (i != plan.outer or plan.tile[i] == plan.part)
        ):
            cheapest, least = i, growth
    if cheapest >= 0:
        plan.tile[cheapest] = ceil_div(plan.tile[cheapest], 2)
    return cheapest >= 0


cdef inline double _inputs_read(const Axis* axis, Index tile) noexcept:
    cdef Index halo = max(reach(axis, 1) - ceil_div(axis.size, axis.outputs), 0)
    return axis.size + <double>halo * (ceil_div(axis.outputs, tile) - 1)


cdef inline Index _row_pitch(const Job* job, const Tiling* plan) noexcept:
    """Rows shorter than a vector are written in order, so each may spill into the next."""
    cdef Index width = plan.tile[2] * job.channels
    return round_up(width, plan.simd.lanes) if width >= plan.simd.lanes else width


cdef inline Index _part_length(const Job* job, const Tiling* plan) noexcept:
    """A sweep loses nothing by stopping where its windows have passed their pivot."""
    cdef const Axis* axis = job.axes + plan.outer
    cdef Index tile = plan.tile[plan.outer], span = (axis.kernel - 1) * axis.dilation + 1
    cdef Index length = ceil_div(span, axis.stride) if axis.kind == SLIDING else span
    cdef Index width = plan.tile[2] * job.channels * (plan.tile[1] if plan.pools_depth else 1)
    if not plan.sweeps[plan.outer]:
        return tile
    length *= max(SLICES_BUDGET // (span * width), 1)
    return length if 2 * tile > 3 * length else tile


cdef inline void _lay_out(const Job* job, Tiling* plan, bint knows_arrays) noexcept:
    """Place the buffers in a thread's scratch space, and total its bytes."""
    cdef bint stages_inputs = plan.stages_inputs or not knows_arrays or plan.method >= LINES
    cdef bint stages_results = plan.stages_results or not knows_arrays
    cdef const Axis* axes = &job.axes[0]
    cdef Index part[3]
    part[0], part[1], part[2] = plan.tile[0], plan.tile[1], plan.tile[2]
    plan.part = part[plan.outer] = _part_length(job, plan)
    cdef Index i, lanes = plan.simd.lanes, itemsize = plan.simd.itemsize, slack = 0
    cdef Index width = part[2] * job.channels, area = part[1] * width
    cdef Index row = reach(axes + 2, part[2]) * job.channels
    cdef Index rows = reach(axes + 1, part[1])
    cdef Index depth = reach(axes, part[0]), brick = depth * rows * row
    if plan.method == LINES:
        row = _line_length(axes + 2, part[2]) * job.channels
        if axes[2].stride == 1 and row > 4 * lanes:
            row = round_up(row, lanes)
        if axes[2].kernel > UNFOLDED_TAPS:
            slack = axes[2].dilation * job.channels + 17 * lanes
    plan.chunk = max(4 * STAGE_BUDGET // (row * itemsize), 1)
    if plan.method == COLUMNS and row <= LONGEST_ROW:  # some loops give each row a lane
        plan.chunk = round_up(plan.chunk, 4 if slides(axes + 2, 2) else lanes)
    elif slack and row >= 32 * lanes:  # a sweep's pivots must not move with a row's place in a line
        plan.chunk = 1
    plan.chunk = min(plan.chunk, rows) if stages_inputs else rows

    cdef Index staged = plan.chunk * row + slack
    plan.bytes = MARGIN
    plan.brick = _take(plan, brick * itemsize * (plan.is_transposed and knows_arrays))
    plan.stage = _buffer(job, plan, staged * stages_inputs, row)
    plan.work = _buffer(job, plan, staged * (plan.method == LINES), row)
    plan.rows = _buffer(job, plan, rows * _row_pitch(job, plan), _row_pitch(job, plan))
    plan.slices = _buffer(job, plan, depth * area * plan.pools_depth, area)
    plan.results = _buffer(job, plan, part[0] * area * stages_results, width)
    for i in range(3):
        plan.spans[i] = _take(plan, part[i] * sizeof(Span) * (i < 2 or plan.method != LINES))
    cdef bint sweeps = _sweeps(plan) or slack > 0
    plan.running = _take(plan, 2 * (width + slack + lanes) * itemsize * sweeps)
    cdef bint divides = not job.divisors.common
    plan.row_factors = _take(plan, max(rows, part[1]) * sizeof(double) * divides)
    plan.column_factors = _take(plan, max(row, width) * itemsize * divides)


cdef inline Buffer _buffer(const Job* job, Tiling* plan, Index count, Index pitch) noexcept:
    cdef Index size = count * plan.simd.itemsize, values = _take(plan, size)
    return Buffer(values, _take(plan, size) if job.reduction == Reduction.Argmax else values, pitch)


cdef inline Index _take(Tiling* plan, Index size) noexcept:
    cdef Index first = plan.bytes
    plan.bytes += round_up(size, 64) + 2 * MARGIN if size else 0
    return first
