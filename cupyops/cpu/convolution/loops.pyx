from cupyops.cpu.simd.loops cimport table_named

floats = <const ConvolutionLoops[float]*>table_named("ConvolutionLoops<float>")
doubles = <const ConvolutionLoops[double]*>table_named("ConvolutionLoops<double>")
