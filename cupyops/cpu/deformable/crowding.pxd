# Offsets may send any number of samples to one pixel, whose gradient a float32 sum then gets wrong.

from libc.stdint cimport uint32_t
from libc.string cimport memset

from cupyops.cpu.deformable.sampler cimport TILE, Block, Layer, Tile
from cupyops.cpu.simd.loops cimport Index, Tap


cdef enum:
    MOST_SAMPLES = 1024  # in one cell


cdef inline list crowded_images(Layer layer):
    """List the images of a float32 layer in which some cell gets too many samples."""
    if layer.pixels * layer.taps <= MOST_SAMPLES:
        return []
    cdef unsigned char* counts = <unsigned char*>layer.team.shared(layer.plane // sizeof(float) + 1)
    cdef Index image, group
    cdef list crowded = []
    for image in range(layer.batch):
        for group in range(layer.offset_groups):
            memset(counts, 0, layer.plane)
            if _is_crowded(layer, image, Block(0, 0, 0, group), counts):
                crowded.append(image)
                break
    return crowded


cdef inline bint _is_crowded(Layer layer, Index image, Block block, unsigned char* counts) noexcept:
    """Estimate the counts from one pixel of each tile."""
    cdef Index number, tap, pixel, cell
    cdef Tile tile
    cdef const float* offsets
    for number in range(layer.tiles_per_image()):
        layer.find_tile(image * layer.tiles_per_image() + number, &tile)
        pixel = _scrambled(number) % tile.pixels.count
        for tap in range(layer.taps):
            offsets = <float*>layer.offsets + layer.in_offsets(&tile, block, tap, layer.rank)
            cell = _cell_of(layer.tap_of(&tile, tap), pixel, offsets)
            if cell >= 0:
                counts[cell] += 1
                if counts[cell] * TILE > MOST_SAMPLES:
                    return True
    return False


cdef inline uint32_t _scrambled(uint32_t number) noexcept:
    """A hash, so that no pattern in the offsets is in step with the pixels that are looked at."""
    number *= 2654435761U
    number = (number ^ number >> 15) * 2246822519U
    return number >> 16


cdef inline Index _cell_of(Tap tap, Index pixel, const float* offsets) noexcept:
    """The flat index of the first pixel that a sample reads, or -1 if it reads none."""
    cdef Index axis, cell = 0
    cdef double position
    for axis in range(tap.rank):
        position = tap.position[axis][pixel] + tap.shift[axis]
        position += offsets[axis * tap.offset_pitch + pixel]
        if not -1 < position < tap.size[axis]:
            return -1
        cell = cell * tap.size[axis] + <Index>position
    return cell
