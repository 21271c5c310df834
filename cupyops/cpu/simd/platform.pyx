"""What the processor and the compiler offer."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #include <cpuid.h>
    #define SUPPORTS(feature) (__builtin_cpu_supports(feature) != 0)
    // Older Clangs' builtin does not know this feature.
    static bool supports_f16c() {
      unsigned a, b, c, d;
      return SUPPORTS("avx") && __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
    }
    #else
    #define SUPPORTS(feature) 0
    #define supports_f16c() 0
    #endif
    #ifdef _OPENMP
    #include <omp.h>
    #define HAS_OPENMP 1
    #else
    #define omp_get_max_threads() 1
    #define HAS_OPENMP 0
    #endif
    """
    # The compiler takes only a literal name.
    const bint HAS_AVX2 'SUPPORTS("avx2")'
    const bint HAS_FMA 'SUPPORTS("fma")'
    const bint HAS_AVX512F 'SUPPORTS("avx512f")'
    const bint HAS_AVX512BW 'SUPPORTS("avx512bw")'
    const bint HAS_AVX512DQ 'SUPPORTS("avx512dq")'
    const bint HAS_AVX512VL 'SUPPORTS("avx512vl")'
    const bint HAS_OPENMP
    bint supports_f16c()
    int omp_get_max_threads()

has_openmp = HAS_OPENMP


def openmp_threads():
    """Give OpenMP's own limit for the calling thread, which other libraries may have set."""
    return omp_get_max_threads()


def cpu_features():
    """Name the x86 features that both the processor and the operating system support."""
    supported = {
        "avx2": HAS_AVX2,
        "fma": HAS_FMA,
        "f16c": supports_f16c(),
        "avx512f": HAS_AVX512F,
        "avx512bw": HAS_AVX512BW,
        "avx512dq": HAS_AVX512DQ,
        "avx512vl": HAS_AVX512VL,
    }
    return {name for name, found in supported.items() if found}
