# Offsets may send any number of samples to one pixel, whose gradient a float32 sum then gets wrong.

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from cupyops.cpu.deformable.loops cimport Tap
from cupyops.cpu.deformable.sampler cimport TILE, Block, Sampler, Tile
from cupyops.cpu.simd.loops cimport Index


cdef enum:
    MOST_SAMPLES = 1024  # in one cell


cdef inline list crowded_images(Sampler sampler):
    """List the images of a float32 call in which some cell gets too many samples."""
    if sampler.pixels * sampler.taps <= MOST_SAMPLES:
        return []
    cdef uint8_t* counts = <uint8_t*>sampler.team.shared(sampler.plane // sizeof(float) + 1)
    cdef Index image, group
    cdef list crowded = []
    for image in range(sampler.batch):
        for group in range(sampler.offset_groups):
            memset(counts, 0, sampler.plane)
            if _is_crowded(sampler, image, Block(0, 0, 0, group), counts):
                crowded.append(image)
                break
    return crowded


cdef inline bint _is_crowded(
    Sampler sampler, Index image, Block block, uint8_t* counts
) noexcept:
    """Estimate the counts from one pixel of each tile."""
    cdef Index number, tap, pixel, cell
    cdef Tile tile
    cdef const float* offsets
    for number in range(sampler.tiles_per_image()):
        sampler.find_tile(image * sampler.tiles_per_image() + number, &tile)
        pixel = _scrambled(number) % tile.pixels.count
        for tap in range(sampler.taps):
            offsets = <float*>sampler.offsets.first
            offsets += sampler.in_offsets(&tile, block, tap, sampler.rank)
            cell = _cell_of(sampler.tap_of(&tile, tap), pixel, offsets)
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
