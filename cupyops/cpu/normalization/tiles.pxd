# Cutting (images, channels, pixels) into tiles, and bringing each operand's part to the loops.
#
# A tile's rows are channels and its columns pixels, or the reverse if it is `interleaved`. That
# follows the input. An operand in another layout, or in float16, goes through scratch tile by tile.

from cupyops.cpu.normalization.loops cimport Block, Extent, NormalizationLoops
from cupyops.cpu.runtime.counting cimport block_of, ceil_div, even_block, skewed, take_block
from cupyops.cpu.simd.loops cimport Element, Half, Index, Rectangle, Span, real


cdef enum:
    # What one channel of a tile may hold. This bounds the length of a sum in the working dtype.
    PLANAR_PART = 2048
    INTERLEAVED_PART = 512
    MOST_PLANAR_IMAGES = 128
    # The elements of a planar tile, where its channels are small enough to choose.
    PLANAR_TILE = 4096
    MOST_PLANAR_CHANNELS = 256
    # An interleaved tile takes whole pixels, unless that leaves few tiles or needs much scratch.
    WHOLE_PIXEL = 1024
    PART_OF_PIXEL = 64
    ENOUGH_PARTS = 8
    # A cache line of float32.
    TRANSPOSED_CHANNELS = 16
    # Shorter columns of float16 are not worth converting one by one.
    FEW_ROWS = 16


cdef struct View:
    void* at  # null if the operand is absent
    bint half
    # In elements. Those of the channels and the pixels are both 0, or else one of them is 1.
    Index image, channel, pixel


# A part is some pixels, of one or more images in one sample. A band is a run of whole groups.
cdef struct Tiling:
    bint pooled, interleaved
    Index images, channels, pixels
    Index image_step, channel_step, pixel_step
    Index samples, parts, group, band


cdef struct Tile:
    Index sample, part
    Span images, channels, pixels
    Extent extent


cdef inline void choose_parts(Tiling* tiling) noexcept:
    """Cut the images and the pixels. Only this decides how sums are grouped."""
    cdef Index most = INTERLEAVED_PART if tiling.interleaved else PLANAR_PART
    cdef Index images = most // tiling.pixels
    if not tiling.interleaved:
        images = min(images, MOST_PLANAR_IMAGES)
    tiling.pixel_step = min((even_block(tiling.pixels, most) + 15) // 16 * 16, tiling.pixels)
    tiling.image_step = even_block(tiling.images, images) if tiling.pooled else 1
    tiling.samples = 1 if tiling.pooled else tiling.images
    tiling.parts = ceil_div(tiling.pixels, tiling.pixel_step)
    if tiling.pooled:
        tiling.parts *= ceil_div(tiling.images, tiling.image_step)


cdef inline void choose_bands(Tiling* tiling, Index fewest, bint copies) noexcept:
    """Cut the channels, into about `fewest` or more if the tiles are planar."""
    cdef Index most = PLANAR_TILE // (tiling.image_step * tiling.pixels)
    if not tiling.interleaved:
        most = max(min(most, MOST_PLANAR_CHANNELS), fewest)
    elif copies or tiling.samples * tiling.parts < ENOUGH_PARTS:
        most = PART_OF_PIXEL
    else:
        most = WHOLE_PIXEL
    tiling.band = min(max(most // tiling.group, 1) * tiling.group, tiling.channels)
    tiling.channel_step = min(most, tiling.band)


cdef inline Tile tile_at(const Tiling* tiling, Index sample, Index part,
                         Span channels) noexcept nogil:
    cdef Tile tile
    tile.sample, tile.part, tile.channels = sample, part, channels
    tile.pixels = take_block(&part, tiling.pixel_step, tiling.pixels)
    tile.images = block_of(sample + part, tiling.image_step, tiling.images)
    if tiling.interleaved:
        tile.extent = Extent(tile.images.count, tile.pixels.count, channels.count)
    else:
        tile.extent = Extent(tile.images.count, channels.count, tile.pixels.count)
    return tile


cdef inline Index scratch_size(const Tiling* tiling) noexcept nogil:
    """The elements that one operand's copy of a tile takes."""
    if tiling.interleaved:
        return tiling.image_step * tiling.pixel_step * skewed(tiling.channel_step)
    return tiling.image_step * tiling.channel_step * skewed(tiling.pixel_step)


cdef inline Index row_stride(const Tiling* tiling, const View* view) noexcept nogil:
    return view.pixel if tiling.interleaved else view.channel


cdef inline Index column_stride(const Tiling* tiling, const View* view) noexcept nogil:
    return view.channel if tiling.interleaved else view.pixel


cdef inline bint needs_copy(const Tiling* tiling, const View* view) noexcept nogil:
    return view.at != NULL and (view.half or column_stride(tiling, view) != 1)


cdef inline Index offset_of(const View* view, const Tile* tile) noexcept nogil:
    return (tile.images.start * view.image + tile.channels.start * view.channel
            + tile.pixels.start * view.pixel)


cdef inline Block place_of(const Tiling* tiling, const View* view, const Tile* tile,
                           real* scratch) noexcept nogil:
    """Say where the loops find a tile: in the operand itself, or else in `scratch`."""
    cdef Index pitch = skewed(tile.extent.columns)
    if view.at == NULL:
        return Block(NULL, 0, 0)
    if needs_copy(tiling, view):
        return Block(scratch, tile.extent.rows * pitch, pitch)
    return Block(<real*>view.at + offset_of(view, tile), view.image, row_stride(tiling, view))


cdef inline Rectangle _halves(const View* view, Index first, Index down,
                              Index across) noexcept nogil:
    return Rectangle(<char*>(<Half*>view.at + first), down * <Index>sizeof(Half),
                     across * <Index>sizeof(Half), Element.Half, False)


cdef inline Block fetched(const NormalizationLoops[real]* simd, const Tiling* tiling,
                          const View* view, const Tile* tile, real* scratch,
                          real* spare) noexcept nogil:
    """Give an operand's tile, copied to `scratch` if need be, and perhaps by way of `spare`."""
    cdef Block block = place_of(tiling, view, tile, scratch)
    if not needs_copy(tiling, view):
        return block
    cdef Index rows = tile.extent.rows, columns = tile.extent.columns, pitch = block.row_pitch
    cdef Index down = row_stride(tiling, view), across = column_stride(tiling, view)
    cdef Index image, i, j, first
    cdef real value = 0
    cdef real* to
    for image in range(tile.extent.images):
        first, to = offset_of(view, tile) + image * view.image, scratch + image * block.image_pitch
        if across == 0:
            for i in range(rows):
                if view.half:
                    simd.widen(1, <Half*>view.at + first + i * down, <float*>&value)
                else:
                    value = (<real*>view.at)[first + i * down]
                for j in range(columns):
                    to[i * pitch + j] = value
        elif not view.half:
            simd.transpose(columns, rows, <real*>view.at + first, across, to, pitch)
        elif across == 1 or rows < FEW_ROWS:
            simd.read(_halves(view, first, down, across), rows, columns, to, pitch)
        else:
            for j in range(columns):
                simd.widen(rows, <Half*>view.at + first + j * across, <float*>spare + j * rows)
            simd.transpose(columns, rows, spare, rows, to, pitch)
    return block


cdef inline void deliver(const NormalizationLoops[real]* simd, const Tiling* tiling,
                         const View* view, const Tile* tile, Block block,
                         real* spare) noexcept nogil:
    """Move a tile from its `place_of` to the result, unless it is there already."""
    if not needs_copy(tiling, view):
        return
    cdef Index rows = tile.extent.rows, columns = tile.extent.columns, pitch = block.row_pitch
    cdef Index down = row_stride(tiling, view), across = column_stride(tiling, view)
    cdef Index image, j, first
    cdef real* values
    for image in range(tile.extent.images):
        first = offset_of(view, tile) + image * view.image
        values = <real*>block.at + image * block.image_pitch
        if not view.half:
            simd.transpose(rows, columns, values, pitch, <real*>view.at + first, across)
        elif across == 1 or rows < FEW_ROWS:
            simd.write(rows, columns, values, pitch, _halves(view, first, down, across))
        else:
            simd.transpose(rows, columns, values, pitch, spare, rows)
            for j in range(columns):
                simd.narrow(rows, <float*>spare + j * rows, <Half*>view.at + first + j * across)
