from cupyops.cpu.simd.loops cimport table_named

floats = <const ResizingLoops[float]*>table_named("ResizingLoops<float>")
doubles = <const ResizingLoops[double]*>table_named("ResizingLoops<double>")
