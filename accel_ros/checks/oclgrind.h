// Oclgrind 21.10 reads past a scalar that these functions take beside a vector, and so would report faults
// that are its own. It runs a definition in place of its built-in where there is one.
#define ACCEL_MEND_INTEGERS(T, V) \
    V __attribute__((overloadable)) min(V x, T y) { return min(x, (V)y); } \
    V __attribute__((overloadable)) max(V x, T y) { return max(x, (V)y); } \
    V __attribute__((overloadable)) clamp(V x, T low, T high) { return clamp(x, (V)low, (V)high); }

#define ACCEL_MEND(N) \
    ACCEL_MEND_INTEGERS(char, char##N) ACCEL_MEND_INTEGERS(uchar, uchar##N) \
    ACCEL_MEND_INTEGERS(short, short##N) ACCEL_MEND_INTEGERS(ushort, ushort##N) \
    ACCEL_MEND_INTEGERS(int, int##N) ACCEL_MEND_INTEGERS(uint, uint##N) \
    ACCEL_MEND_INTEGERS(long, long##N) ACCEL_MEND_INTEGERS(ulong, ulong##N) \
    float##N __attribute__((overloadable)) ldexp(float##N x, int n) { return ldexp(x, (int##N)n); }

ACCEL_MEND(2) ACCEL_MEND(3) ACCEL_MEND(4) ACCEL_MEND(8) ACCEL_MEND(16)

// Its compiler also announces extensions that it cannot run. Without these, a kernel takes its plain path.
#undef cl_khr_subgroups
#undef cl_khr_subgroup_ballot
#undef cl_khr_subgroup_shuffle
#undef cl_khr_subgroup_shuffle_relative
#undef cl_intel_subgroups
#undef cl_intel_subgroups_short
#undef cl_khr_integer_dot_product
#undef cl_amd_media_ops
#undef cl_amd_media_ops2
