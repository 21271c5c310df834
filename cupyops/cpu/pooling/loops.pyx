from cupyops.cpu.simd.loops cimport table_named

floats = <const PoolingLoops[float]*>table_named("PoolingLoops<float>")
doubles = <const PoolingLoops[double]*>table_named("PoolingLoops<double>")
