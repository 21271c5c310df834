from cupyops.cpu.simd.loops cimport table_named

floats = <const NormalizationLoops[float]*>table_named("NormalizationLoops<float>")
doubles = <const NormalizationLoops[double]*>table_named("NormalizationLoops<double>")
