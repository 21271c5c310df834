from cupyops.cpu.simd.loops cimport table_named

floats = <const ElementwiseLoops[float]*>table_named("ElementwiseLoops<float>")
doubles = <const ElementwiseLoops[double]*>table_named("ElementwiseLoops<double>")
