from cupyops.cpu.simd.loops cimport table_named

floats = <const BoxLoops[float]*>table_named("BoxLoops<float>")
doubles = <const BoxLoops[double]*>table_named("BoxLoops<double>")
