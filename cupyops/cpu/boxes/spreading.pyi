from cupyops.core.arrays import Array
from cupyops.cpu.boxes.bins import BinTable

def spread(table: BinTable, gy: Array, gx: Array, adds: bool) -> None: ...
