from cupyops.cpu.simd.loops cimport table_named

floats = <const SamplingLoops[float]*>table_named("SamplingLoops<float>")
doubles = <const SamplingLoops[double]*>table_named("SamplingLoops<double>")
