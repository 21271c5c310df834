"""How many warps of a kernel fit on a multiprocessor of sm_90."""

WARP = 32
MAX_WARPS, MAX_BLOCKS = 64, 32
# Registers are in four files, from one of which each warp takes whole units.
FILES, FILE_REGISTERS, REGISTER_UNIT = 4, 16_384, 256
# Each block takes whole units of shared memory, and the driver reserves some more.
SHARED_BYTES, SHARED_UNIT, RESERVED_BYTES = 228 * 1024, 128, 1024


def occupancy(registers: int, shared_bytes: int, threads: int) -> float:
    """Give the share of the most warps that blocks of `threads` can keep resident."""
    warps = _rounded_up(threads, WARP) // WARP
    by_registers = FILES * (FILE_REGISTERS // _rounded_up(registers * WARP, REGISTER_UNIT))
    by_shared = SHARED_BYTES // _rounded_up(shared_bytes + RESERVED_BYTES, SHARED_UNIT)
    blocks = min(min(by_registers, MAX_WARPS) // warps, by_shared, MAX_BLOCKS)
    return blocks * warps / MAX_WARPS


def _rounded_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit
