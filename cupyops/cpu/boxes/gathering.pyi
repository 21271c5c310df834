from cupyops.core.arrays import Array
from cupyops.cpu.boxes.bins import BinTable

def pool(table: BinTable, x: Array, y: Array, argmax: Array | None) -> None: ...
