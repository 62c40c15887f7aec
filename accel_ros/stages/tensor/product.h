// One step of a convolution's sum: a word of the source times a vector of weights.
//
// In int8 a word is four unsigned bytes, and a weight four signed ones. Where the device has
// instructions for that, NATIVE names the entry point that uses them. Every path gives the same integers.

#if !QUANTISED

INLINE floats accumulate(bool native, floats sum, float value, floats weights) {
#pragma OPENCL FP_CONTRACT ON
    return value * weights + sum;
}

#else

#if (defined(__NVPTX__) || defined(__NV_CL_C_VERSION) || defined(cl_nv_pragma_unroll)) && LANES == 4 && \
    !defined(ACCEL_ROS_BEFORE_SM_61)

#define NATIVE convolve_dp4a
INLINE ints natively(ints sum, int value, ints weights) {
    int a = sum.s0, b = sum.s1, c = sum.s2, d = sum.s3;
    // As four statements, they would make LLVM load the weights one by one.
    __asm__("dp4a.u32.s32 %0, %4, %5, %0; dp4a.u32.s32 %1, %4, %6, %1;"
            "dp4a.u32.s32 %2, %4, %7, %2; dp4a.u32.s32 %3, %4, %8, %3;"
            : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
            : "r"(value), "r"(weights.s0), "r"(weights.s1), "r"(weights.s2), "r"(weights.s3));
    return (ints)(a, b, c, d);
}

#elif defined(__AVX512VNNI__) && LANES == 16

#define NATIVE convolve_vnni
INLINE ints natively(ints sum, int value, ints weights) {
    return __builtin_ia32_vpdpbusd512(sum, (ints)value, weights);
}

#elif defined(__AVX2__) && LANES == 16

// The even bytes, then the odd ones, as 16-bit pairs. AVX2's own product of bytes would saturate.
#define NATIVE convolve_avx2
INLINE int8 dot_eight(int value, int8 weights) {
    const short16 bytes = as_short16((int8)value), pairs = as_short16(weights);
    return __builtin_ia32_pmaddwd256(bytes & (short)255, pairs << 8 >> 8) +
           __builtin_ia32_pmaddwd256(as_short16(as_ushort16(bytes) >> 8), pairs >> 8);
}
INLINE ints natively(ints sum, int value, ints weights) {
    return sum + (ints)(dot_eight(value, weights.lo), dot_eight(value, weights.hi));
}

#elif defined(cl_khr_integer_dot_product)

#define NATIVE convolve_integer_dot_product
int __attribute__((overloadable)) dot_4x8packed_us_int(uint, uint);  // OpenCL C 1.2's headers leave it out
INLINE ints natively(ints sum, int value, ints weights) {
    Integers products, each = {weights};
#pragma unroll 4
    for (int i = 0; i < LANES; i++) products.lane[i] = dot_4x8packed_us_int(value, each.lane[i]);
    return sum + products.vector;
}

#endif

INLINE ints accumulate(bool native, ints sum, int value, ints weights) {
#ifdef NATIVE
    if (native) return natively(sum, value, weights);
#endif
    EACH(byte, 4) sum += (value >> 8 * byte & 255) * (weights << (24 - 8 * byte) >> 24);
    return sum;
}

#endif
