from cupyops.cpu.simd.loops cimport table_named

floats = <const DeformableLoops[float]*>table_named("DeformableLoops<float>")
doubles = <const DeformableLoops[double]*>table_named("DeformableLoops<double>")
