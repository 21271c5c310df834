from cupyops.cpu.simd.loops cimport table_named

simd = <const ArrayLoops[float]*>table_named("ArrayLoops<float>")
