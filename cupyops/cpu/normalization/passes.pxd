# The two passes of every kernel: one sums each tile, and one combines its operands into the result.

from cython.parallel cimport prange

from cupyops.cpu.normalization.groups cimport COMBINATION, Groups, settle
from cupyops.cpu.normalization.loops cimport Block, Combination, NormalizationLoops
from cupyops.cpu.normalization.tiles cimport (
    Tile, Tiling, View, deliver, fetched, place_of, scratch_size, tile_at,
)
from cupyops.cpu.runtime.boundary cimport advanced
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, take_block, take_digit
from cupyops.cpu.runtime.team cimport Scratch, mine
from cupyops.cpu.simd.loops cimport Index, Span, real


# The operands, which also number the blocks of a thread's scratch. One more block is spare.
cdef enum:
    X, G, H, OUT, VIEWS


cdef struct Job:
    Tiling tiling
    Groups groups
    View views[VIEWS]
    bint scales_upstream  # whether the result is combined from G alone
    # Parameters per pixel, and their gradients from each band: (bands, pixels). They may be null.
    const void* weight
    const void* bias
    void* weight_grads
    void* bias_grads
    Scratch scratch  # null if no operand needs a copy


cdef inline real* scratch_of(const Job* job, real* scratch, Index view) noexcept nogil:
    return advanced(scratch, view * scratch_size(&job.tiling))


cdef inline Block block_of_view(const NormalizationLoops[real]* simd, const Job* job,
                                const Tile* tile, Index view, real* scratch) noexcept nogil:
    return fetched(simd, &job.tiling, &job.views[view], tile, scratch_of(job, scratch, view),
                   scratch_of(job, scratch, VIEWS))


cdef inline void sum_tile(const NormalizationLoops[real]* simd, const Job* job,
                          Tile tile) noexcept nogil:
    cdef real* scratch = <real*>mine(job.scratch)
    cdef Block x = block_of_view(simd, job, &tile, X, scratch)
    cdef Block g = block_of_view(simd, job, &tile, G, scratch)
    cdef Index part = tile.sample * job.tiling.parts + tile.part
    cdef real* sums = <real*>job.groups.sums + part * job.tiling.channels + tile.channels.start
    if job.tiling.interleaved:
        simd.sum_columns(tile.extent, x, g, sums, job.groups.sum_pitch)
    else:
        simd.sum_rows(tile.extent, x, g, advanced(<real*>job.weight, tile.pixels.start), sums,
                      job.groups.sum_pitch)


cdef inline void combine_tile(const NormalizationLoops[real]* simd, const Job* job,
                              Tile tile) noexcept nogil:
    cdef const Tiling* tiling = &job.tiling
    cdef real* scratch = <real*>mine(job.scratch)
    cdef real* terms = <real*>job.groups.terms + tile.sample * tiling.channels + tile.channels.start
    cdef Index at, band, pitch = job.groups.term_pitch
    cdef Combination of
    of.x = block_of_view(simd, job, &tile, G if job.scales_upstream else X, scratch)
    of.g = Block(NULL, 0, 0) if job.scales_upstream else block_of_view(simd, job, &tile, G, scratch)
    of.h = block_of_view(simd, job, &tile, H, scratch)
    if job.weight_grads != NULL:
        band = tile.sample * ceil_div(tiling.channels, tiling.band)
        at = (band + tile.channels.start // tiling.band) * tiling.pixels + tile.pixels.start
        simd.sum_parameter_grads(tile.extent, of.x, of.g, terms, pitch,
                                 <real*>job.weight_grads + at, <real*>job.bias_grads + at)
    if job.views[OUT].at == NULL:
        return
    of.out = place_of(tiling, &job.views[OUT], &tile, scratch_of(job, scratch, OUT))
    of.weight = advanced(<real*>job.weight, tile.pixels.start)
    of.bias = advanced(<real*>job.bias, tile.pixels.start)
    if tiling.interleaved:
        simd.combine_columns(tile.extent, of, terms, pitch)
    else:
        simd.combine_rows(tile.extent, of, terms, pitch)
    deliver(simd, tiling, &job.views[OUT], &tile, of.out, scratch_of(job, scratch, VIEWS))


cdef inline bint combines(const Job* job) noexcept nogil:
    return job.views[OUT].at != NULL or job.weight_grads != NULL


cdef inline Index count_bands(const Tiling* tiling) noexcept nogil:
    return tiling.samples * ceil_div(tiling.channels, tiling.band)


cdef inline Tile tile_of_band(const Tiling* tiling, Index sample, Span band,
                              Index number) noexcept nogil:
    cdef Index part = take_digit(&number, tiling.parts)
    cdef Span channels = block_of(number, tiling.channel_step, band.count)
    return tile_at(tiling, sample, part, Span(band.start + channels.start, channels.count))


cdef inline Tile numbered_tile(const Tiling* tiling, Index number) noexcept nogil:
    cdef Index part = take_digit(&number, tiling.parts)
    cdef Span channels = take_block(&number, tiling.channel_step, tiling.channels)
    return tile_at(tiling, number, part, channels)


cdef inline void run_band(const NormalizationLoops[real]* simd, const Job* job,
                          Index number) noexcept nogil:
    cdef const Tiling* tiling = &job.tiling
    cdef Span band = take_block(&number, tiling.band, tiling.channels)
    cdef Index i, tiles = tiling.parts * ceil_div(band.count, tiling.channel_step)
    for i in range(tiles if job.groups.sums != NULL else 0):
        sum_tile(simd, job, tile_of_band(tiling, number, band, i))
    if job.groups.goal != COMBINATION:
        for i in range(band.start // tiling.group, (band.start + band.count) // tiling.group):
            settle(tiling, &job.groups, <real*>job.groups.sums, number, i)
    for i in range(tiles if combines(job) else 0):
        combine_tile(simd, job, tile_of_band(tiling, number, band, i))


cdef inline void run_by_bands(const NormalizationLoops[real]* simd, const Job* job,
                              int threads) noexcept nogil:
    """Take each band through both passes, so that the second finds it in cache."""
    cdef Index i
    for i in prange(count_bands(&job.tiling), num_threads=threads, schedule="static"):
        run_band(simd, job, i)


cdef inline void run_by_passes(const NormalizationLoops[real]* simd, const Job* job,
                               int threads) noexcept nogil:
    """Share out each pass by tiles, where the bands are too few. The results are the same."""
    cdef const Tiling* tiling = &job.tiling
    cdef Index i, groups = tiling.channels // tiling.group
    cdef Index blocks = ceil_div(tiling.channels, tiling.channel_step)
    cdef Index tiles = tiling.samples * tiling.parts * blocks
    if job.groups.sums != NULL:
        for i in prange(tiles, num_threads=threads, schedule="static"):
            sum_tile(simd, job, numbered_tile(tiling, i))
    if job.groups.goal != COMBINATION:
        for i in prange(tiling.samples * groups, num_threads=threads, schedule="static"):
            settle(tiling, &job.groups, <real*>job.groups.sums, i // groups, i % groups)
    if combines(job):
        for i in prange(tiles, num_threads=threads, schedule="static"):
            combine_tile(simd, job, numbered_tile(tiling, i))
