"""Batched matrix products on our own loops. BLAS's threads and OpenMP's would fight for cores.

A vector's lanes lie along whichever axis is long: the result's columns or its rows, the terms of
the sums, or the batch. Factors are read where they lie, or copied a block at a time. The shapes
alone decide how a sum is grouped, so neither the layouts nor the threads change a bit.
"""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.string cimport memset
from numpy cimport PyArray_SIZE, ndarray

from cupyops.cpu.runtime.boundary cimport is_double, load, stage, store
from cupyops.cpu.runtime.counting cimport (
    block_of,
    ceil_div,
    even_block,
    round_up,
    skewed,
    take_block,
)
from cupyops.cpu.runtime.matmul_operands cimport (
    Block,
    Matrices,
    matrices_of,
    pack,
    pack_items,
    start_of,
    transposed,
)
from cupyops.cpu.runtime.partials cimport ENOUGH_TASKS, add_up, partials_for
from cupyops.cpu.runtime.team cimport Scratch, Team, mine, team_for
from cupyops.cpu.simd.loops cimport Index, Loops, Span, Step, Steps, doubles, floats, real

cnp.import_array()

cdef enum:
    # The part of a large product that is in cache at once.
    ROWS = 192
    COLUMNS = 48
    DEPTH = 256
    # With so few terms, memory sets the pace. Wide blocks are read and written in long runs.
    SHALLOW = 32
    WIDEST_PANEL = 16 * COLUMNS
    BAND = 8  # the rows of one register tile
    # Lanes lie along the terms if one side of the result is thin, or both are short.
    THIN = 4
    SHORTEST_DOT = 64  # that pays for any number of results
    STRAND = 32  # the terms that a lane sums at a time
    SMALL_ITEM = 100  # elements in the two factors and the result
    # A chunk of the terms is summed in the working dtype, and the chunks in float64.
    MOST_BLOCKS_IN_CHUNK = 64
    SHORTEST_CHUNK = 2048
    LEAST_TASK = 8192  # elements


cdef enum Lanes:
    ALONG_COLUMNS
    ALONG_TERMS
    ALONG_BATCH


cdef struct Product:
    Index batch, rows, depth, columns
    Matrices a, b, c
    Index chunk_pitch  # between the results of two chunks
    Lanes lanes
    Index item_block, row_block, column_block, chunk  # the size of a task
    Index term_block, panel  # the terms and columns that one call of a loop takes
    Steps packed_steps, steps_in_place  # by where the right factor is read
    Scratch left, right, sums, strands


cdef struct Task:
    Span items, rows, columns, terms
    Matrices c


def matmul(left, right, options, result):
    """Multiply (B, M, K) by (B, K, N). A factor that all items share has a batch of one."""
    cdef Product call
    call.batch, call.rows, call.columns = result.shape
    call.depth = left.shape[2]
    if not (call.depth and result.size):
        result.fill(0)
        return
    cdef ndarray a = _readable(left), b = _readable(right), c = stage(result)
    _choose_sums(&call, doubles.lanes if is_double(c) else floats.lanes)
    cdef ndarray partials = partials_for(ceil_div(call.depth, call.chunk), c)
    call.a, call.b, call.c = matrices_of(a), matrices_of(b), matrices_of(partials)
    call.chunk_pitch = PyArray_SIZE(c)
    cdef Team team = team_for(call.batch * _visits_per_item(&call), c)
    if is_double(c):
        _multiply(doubles, &call, team)
    else:
        _multiply(floats, &call, team)
    add_up(partials, c)
    store(c, result)


cdef ndarray _readable(ndarray factor):
    """Give a factor in the working dtype. It keeps its strides, or at least its order."""
    if cnp.PyArray_TYPE(factor) != cnp.NPY_FLOAT16 and cnp.PyArray_ISBEHAVED_RO(factor):
        return factor
    if factor.strides[1] < factor.strides[2]:
        return load(factor.swapaxes(1, 2)).swapaxes(1, 2)
    return load(factor)


cdef inline double _visits_per_item(const Product* call) noexcept:
    cdef double results = call.rows * call.columns
    return <double>call.depth * (call.rows + call.columns) + results * (1 + call.depth / 8.0)


cdef void _choose_sums(Product* call, Index lanes) noexcept:
    """Settle all that the order of summation depends on."""
    cdef Index results = call.rows * call.columns, longer = max(call.rows, call.columns)
    cdef bint is_thin = min(call.rows, call.columns) <= THIN or longer <= BAND
    call.lanes, call.term_block = ALONG_COLUMNS, DEPTH
    if call.batch >= BAND and call.depth * (call.rows + call.columns) + results <= SMALL_ITEM:
        call.lanes = ALONG_BATCH
    elif is_thin and call.depth >= min(SHORTEST_DOT, 4 * results):
        call.lanes, call.term_block = ALONG_TERMS, STRAND * lanes
    call.term_block = min(call.term_block, call.depth)
    cdef Index owners = call.batch * ceil_div(call.rows, ROWS) * ceil_div(call.columns, ROWS)
    cdef Index blocks = ceil_div(call.depth, call.term_block)
    cdef Index chunks = ceil_div(blocks, MOST_BLOCKS_IN_CHUNK)
    if owners < 4:  # the threads have only the terms to share
        chunks = max(chunks, min(ENOUGH_TASKS // owners, call.depth // SHORTEST_CHUNK))
    call.chunk = ceil_div(blocks, chunks) * call.term_block


cdef void _multiply(const Loops[real]* simd, Product* call, Team team) except *:
    call.item_block = max(<Index>(LEAST_TASK / _visits_per_item(call)), 1)
    call.row_block, call.column_block = call.rows, call.columns
    if call.lanes == ALONG_COLUMNS:
        _prepare_panels(call, team, simd.lanes)
    elif call.lanes == ALONG_TERMS:
        _prepare_dots(call, team, simd.lanes)
    else:
        _prepare_items(call, team, simd.lanes)
    cdef Index number, tasks = (
        ceil_div(call.batch, call.item_block) * ceil_div(call.depth, call.chunk)
        * ceil_div(call.rows, call.row_block) * ceil_div(call.columns, call.column_block)
    )
    cdef int threads = min(team.threads, tasks)
    for number in prange(tasks, nogil=True, num_threads=threads, schedule="guided"):
        _run_task(simd, call, number)


cdef void _run_task(
    const Loops[real]* simd, const Product* call, Index number
) noexcept nogil:
    cdef Task task
    task.columns = take_block(&number, call.column_block, call.columns)
    task.rows = take_block(&number, call.row_block, call.rows)
    task.terms = take_block(&number, call.chunk, call.depth)
    task.items = block_of(number, call.item_block, call.batch)
    task.c = call.c
    task.c.first = <real*>call.c.first + task.terms.start // call.chunk * call.chunk_pitch
    cdef Index item = task.items.start, stop = item + task.items.count
    while item < stop:
        if call.lanes == ALONG_COLUMNS:
            _multiply_panels(simd, call, &task, item)
        elif call.lanes == ALONG_TERMS:
            _multiply_dots(simd, call, &task, item)
        else:
            _multiply_items(simd, call, Span(item, min(simd.lanes, stop - item)))
        item += simd.lanes if call.lanes == ALONG_BATCH else 1


cdef inline Span _first_of(Span span, Index most) noexcept nogil:
    return Span(span.start, min(span.count, most))


cdef inline Span _next_of(Span span, Span part) noexcept nogil:
    """The part that follows, which is empty at the end of the span."""
    cdef Index start = part.start + part.count
    return Span(start, min(part.count, span.start + span.count - start))


cdef Product _transposed(Product call) noexcept:
    """Describe the product that gives the same results with their rows and columns exchanged."""
    call.a, call.b, call.c = transposed(call.b), transposed(call.a), transposed(call.c)
    call.rows, call.columns = call.columns, call.rows
    return call


cdef inline Index _panel_width(const Product* call, Index most) noexcept:
    return round_up(even_block(call.columns, most), COLUMNS)


cdef inline Matrices _sums_of(
    const Loops[real]* simd, const Product* call, const Task* task, Index item
) noexcept nogil:
    """Give dense rows for a task's sums: the result's own, if it has them."""
    if task.c.column != 1:
        return Matrices(mine(call.sums), 0, call.column_block, 1)
    cdef Index start = start_of(task.c, Block(item, task.rows, task.columns))
    return Matrices(<real*>task.c.first + start, 0, task.c.row, 1)


cdef inline void _store_sums(
    const Loops[real]* simd, const Task* task, Index item, Matrices sums
) noexcept nogil:
    cdef Index start = start_of(task.c, Block(item, task.rows, task.columns))
    if task.c.column != 1:
        simd.transpose(task.rows.count, task.columns.count, <real*>sums.first, sums.row,
                       <real*>task.c.first + start, task.c.column)


cdef double _cost_of_panels(Product call, Index lanes) noexcept:
    """Estimate the cycles that the products and the copies take."""
    cdef double transposing = 0.6, copying = 0.1, vectors = ceil_div(call.columns, lanes)
    cdef double right = transposing if call.b.column != 1 else copying
    cdef double rows = call.rows, depth = call.depth, columns = call.columns
    return (
        rows * (max(vectors, 1.5) * depth / 2 + 2 * vectors + 6)
        + (transposing if call.a.column != 1 else 0) * rows * depth * ceil_div(call.columns, ROWS)
        + right * depth * columns * ceil_div(call.rows, ROWS)
        + (transposing if call.c.column != 1 else 0) * rows * columns
    )


cdef inline bint _reads_in_place(const Product* call) noexcept nogil:
    """Say whether the right factor is read once, and in few enough runs, to need no copy."""
    return call.b.column == 1 and call.rows <= 2 * BAND and call.depth <= SHALLOW


cdef void _prepare_panels(Product* call, Team team, Index lanes) except *:
    if 1.2 * _cost_of_panels(_transposed(call[0]), lanes) < _cost_of_panels(call[0], lanes):
        call[0] = _transposed(call[0])
    call.panel = _panel_width(call, WIDEST_PANEL if call.depth <= SHALLOW else COLUMNS)
    call.row_block, call.column_block = even_block(call.rows, ROWS), call.panel
    if call.a.column != 1:
        call.left = team.scratch(call.row_block * skewed(call.term_block))
        call.column_block *= ceil_div(ROWS, call.panel)  # which repays the copy
    if call.c.column != 1:
        call.sums = team.scratch(call.row_block * call.column_block)
    call.right = team.lanes(call.term_block * call.panel, call.columns % lanes)
    call.packed_steps = team.steps(call.term_block, 1, call.panel)
    if _reads_in_place(call):
        call.steps_in_place = team.steps(call.term_block, 1, call.b.row)


cdef void _multiply_panels(
    const Loops[real]* simd, const Product* call, const Task* task, Index item
) noexcept nogil:
    cdef Matrices left, sums = _sums_of(simd, call, task, item)
    cdef Span columns, terms = _first_of(task.terms, call.term_block)
    while terms.count:
        left = _dense_rows(simd, call.a, Block(item, task.rows, terms), call.a.column == 1,
                           call.left, skewed(call.term_block))
        columns = _first_of(task.columns, call.panel)
        while columns.count:
            _multiply_panel(simd, call, task.rows.count, left, Block(item, terms, columns),
                            <real*>sums.first + columns.start - task.columns.start, sums.row,
                            terms.start > task.terms.start)
            columns = _next_of(task.columns, columns)
        terms = _next_of(task.terms, terms)
    _store_sums(simd, task, item, sums)


cdef inline void _multiply_panel(
    const Loops[real]* simd, const Product* call, Index rows, Matrices left, Block block,
    real* sums, Index pitch, bint accumulate,
) noexcept nogil:
    cdef bint whole_vectors = block.columns.count & (simd.lanes - 1) == 0
    cdef bint in_place = _reads_in_place(call) and whole_vectors
    cdef Matrices right = _dense_rows(simd, call.b, block, in_place, call.right, call.panel)
    cdef Steps steps = call.steps_in_place if in_place else call.packed_steps
    steps.count = block.rows.count
    # A wide panel's results are written a few long rows at a time.
    cdef Span band = _first_of(Span(0, rows), BAND if call.panel > COLUMNS else rows)
    while band.count:
        simd.product(band.count, block.columns.count, steps,
                     <real*>left.first + band.start * left.row, left.row, <real*>right.first,
                     sums + band.start * pitch, pitch, NULL, accumulate, NULL)
        band = _next_of(Span(0, rows), band)


cdef inline Matrices _dense_rows(
    const Loops[real]* simd, Matrices m, Block block, bint in_place, Scratch buffer,
    Index pitch,
) noexcept nogil:
    if in_place:
        return Matrices(<real*>m.first + start_of(m, block), 0, m.row, 1)
    pack(simd, m, block, <real*>mine(buffer), pitch)
    return Matrices(mine(buffer), 0, pitch, 1)


cdef void _prepare_dots(Product* call, Team team, Index lanes) except *:
    if call.columns < call.rows:
        call[0] = _transposed(call[0])
    call.row_block = call.rows
    call.column_block = _panel_width(call, WIDEST_PANEL if call.b.column == 1 else ROWS)
    cdef Index pitch = skewed(call.term_block), columns = min(call.column_block, call.columns)
    call.left = team.scratch(call.rows * pitch)
    call.right = team.scratch(min(columns, COLUMNS) * pitch)
    call.sums = team.scratch(call.rows * call.column_block)
    if call.b.column == 1 and columns >= lanes:
        call.strands = team.scratch(lanes * call.rows * columns)
    call.packed_steps = team.steps(min(columns, COLUMNS), 1, pitch)
    call.steps_in_place = team.steps(min(columns, COLUMNS), 1, call.b.column)


cdef void _multiply_dots(
    const Loops[real]* simd, const Product* call, const Task* task, Index item
) noexcept nogil:
    cdef Matrices left, sums = _sums_of(simd, call, task, item)
    cdef Span columns, terms = _first_of(task.terms, call.term_block)
    cdef Index i, across = task.columns.count & -simd.lanes if call.b.column == 1 else 0
    cdef Span others = Span(task.columns.start + across, task.columns.count - across)
    for i in range(call.rows):
        memset(<real*>sums.first + i * sums.row, 0, task.columns.count * sizeof(real))
    while terms.count:
        left = _dense_rows(simd, call.a, Block(item, task.rows, terms), call.a.column == 1,
                           call.left, skewed(call.term_block))
        if across:
            _add_strands(simd, call, left, Block(item, terms, Span(task.columns.start, across)),
                         <real*>sums.first, sums.row)
        columns = _first_of(others, COLUMNS)
        while columns.count:
            _add_dots(simd, call, left, Block(item, columns, terms),
                      <real*>sums.first + columns.start - task.columns.start, sums.row)
            columns = _next_of(others, columns)
        terms = _next_of(task.terms, terms)
    _store_sums(simd, task, item, sums)


cdef inline void _add_dots(
    const Loops[real]* simd, const Product* call, Matrices left, Block block, real* sums,
    Index pitch,
) noexcept nogil:
    """Take a block of the right factor's transpose."""
    cdef bint in_place = call.b.row == 1 and block.columns.count >= simd.lanes
    cdef Matrices right = _dense_rows(simd, transposed(call.b), block, in_place, call.right,
                                      skewed(call.term_block))
    cdef Steps steps = call.steps_in_place if in_place else call.packed_steps
    steps.count = block.rows.count
    simd.dots(call.rows, block.columns.count, steps, <real*>left.first, left.row,
              <real*>right.first, sums, pitch, NULL)


cdef void _add_strands(
    const Loops[real]* simd, const Product* call, Matrices left, Block block, real* sums,
    Index pitch,
) noexcept nogil:
    """Give the bits of `_add_dots`, from a block whose rows are dense and fill whole vectors.

    A strand is the terms that `dots` sums in one lane: one of the ragged few, which go first, and
    then one of each vector. The strands are then added in pairs, as the lanes are.
    """
    cdef Step steps[STRAND + 1]
    cdef Index lane, term, count, gap, i, lanes = simd.lanes, ragged = block.rows.count % lanes
    cdef Index width = block.columns.count, size = call.rows * width
    cdef real* strands = <real*>mine(call.strands)
    for lane in range(lanes):
        count, term = 0, lane if lane < ragged else ragged + lane
        while term < block.rows.count:
            steps[count] = Step(term, term * call.b.row)
            count, term = count + 1, term + (ragged if term < ragged else lanes)
        simd.product(call.rows, width, Steps(&steps[0], count), <real*>left.first, left.row,
                     <real*>call.b.first + start_of(call.b, block), strands + lane * size, width,
                     NULL, False, NULL)
        gap = 1
        while lane & gap:
            _add_row(size, strands + (lane + 1 - gap) * size, strands + (lane + 1 - 2 * gap) * size)
            gap *= 2
    for i in range(call.rows):
        _add_row(width, strands + i * width, sums + i * pitch)


cdef inline void _add_row(Index count, const real* terms, real* sums) noexcept nogil:
    cdef Index j
    for j in range(count):
        sums[j] += terms[j]


cdef void _prepare_items(Product* call, Team team, Index lanes) except *:
    call.item_block = round_up(call.item_block, lanes)
    call.left = team.lanes(call.rows * call.depth * lanes, True)
    call.right = team.lanes(call.depth * call.columns * lanes, True)
    call.sums = team.lanes((1 + call.rows * call.columns) * lanes, True)
    call.packed_steps = team.steps(call.depth, lanes, call.columns * lanes)


cdef void _multiply_items(
    const Loops[real]* simd, const Product* call, Span items
) noexcept nogil:
    cdef Index i, lanes = simd.lanes, results = call.rows * call.columns
    cdef real* left = <real*>mine(call.left)
    cdef real* right = <real*>mine(call.right)
    cdef real* zero_bias = <real*>mine(call.sums)
    cdef real* sums = zero_bias + lanes
    pack_items(simd, call.a, items, call.rows, call.depth, left)
    pack_items(simd, call.b, items, call.depth, call.columns, right)
    for i in range(call.rows):
        simd.lanewise_product(1, call.columns, 1, call.packed_steps, left + i * call.depth * lanes,
                              right, 0, zero_bias, sums + i * call.columns * lanes, 0, lanes, NULL)
    simd.transpose(results, items.count, sums, lanes, <real*>call.c.first + items.start * results,
                   results)
