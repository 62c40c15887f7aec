// Linked before libclc, in place of the built-in functions that it lacks or gets wrong for NVIDIA's driver.

#define BUILTIN __attribute__((overloadable, always_inline))

// The driver passes what CUDA has no register for in %envreg0 to %envreg9. It cuts a range that is too
// large for one grid into several, and then the first six say where each part starts.
#define ENVREG(n) ({ int value; __asm__("mov.b32 %0, %%envreg" #n ";" : "=r"(value)); value; })
#define BY_AXIS(axis, x, y, z, beyond) (axis == 0 ? x : axis == 1 ? y : axis == 2 ? z : beyond)
#define SREG(name, axis) \
    BY_AXIS(axis, __nvvm_read_ptx_sreg_##name##_x(), __nvvm_read_ptx_sreg_##name##_y(), __nvvm_read_ptx_sreg_##name##_z(), 0)
#define FIRST_GROUP(axis) BY_AXIS(axis, ENVREG(0), ENVREG(1), ENVREG(2), 0)
#define FIRST_ITEM(axis) BY_AXIS(axis, ENVREG(3), ENVREG(4), ENVREG(5), 0)
#define GROUPS(axis) BY_AXIS(axis, ENVREG(6), ENVREG(7), ENVREG(8), 1)

BUILTIN uint get_work_dim(void) { return ENVREG(9); }
BUILTIN size_t get_group_id(uint axis) { return (uint)(FIRST_GROUP(axis) + SREG(ctaid, axis)); }
BUILTIN size_t get_num_groups(uint axis) { return (uint)GROUPS(axis); }
BUILTIN size_t get_global_size(uint axis) { return axis > 2 ? 1 : (size_t)(uint)GROUPS(axis) * (uint)SREG(ntid, axis); }
BUILTIN size_t get_global_offset(uint axis) { return (uint)(FIRST_ITEM(axis) - FIRST_GROUP(axis) * SREG(ntid, axis)); }
BUILTIN size_t get_global_id(uint axis) {
    return (size_t)(uint)SREG(ctaid, axis) * (uint)SREG(ntid, axis) + (uint)(FIRST_ITEM(axis) + SREG(tid, axis));
}

// libclc's call a maths library, which a GPU does not have.
#define HALVES(name, n) BUILTIN float##n name(float##n x) { return (float##n)(name(x.lo), name(x.hi)); }
#define NATIVE(name, formula)                                                  \
    BUILTIN float name(float x) { return formula; }                            \
    HALVES(name, 2) HALVES(name, 4) HALVES(name, 8) HALVES(name, 16)           \
    BUILTIN float3 name(float3 x) { return (float3)(name(x.xy), name(x.z)); }

NATIVE(native_exp2, __nvvm_ex2_approx_f(x))
NATIVE(native_exp, __nvvm_ex2_approx_f(x * M_LOG2E_F))
NATIVE(native_exp10, __nvvm_ex2_approx_f(x * (M_LN10_F / M_LN2_F)))
NATIVE(native_log2, __nvvm_lg2_approx_f(x))
NATIVE(native_log, __nvvm_lg2_approx_f(x) * M_LN2_F)
NATIVE(native_log10, __nvvm_lg2_approx_f(x) * (M_LN2_F / M_LN10_F))
NATIVE(native_sin, __nvvm_sin_approx_f(x))
NATIVE(native_cos, __nvvm_cos_approx_f(x))
NATIVE(native_tan, __nvvm_sin_approx_f(x) / __nvvm_cos_approx_f(x))
NATIVE(native_rsqrt, __nvvm_rsqrt_approx_f(x))
NATIVE(rsqrt, __nvvm_rsqrt_approx_f(x))

#define EACH_WIDTH(define, type) define(type) define(type##2) define(type##3) define(type##4) define(type##8) define(type##16)
#define EACH_INTEGER(define) \
    define(char) define(uchar) define(short) define(ushort) define(int) define(uint) define(long) define(ulong)

#define NATIVE_POWR(type) BUILTIN type native_powr(type x, type y) { return native_exp2(y * native_log2(x)); }
EACH_WIDTH(NATIVE_POWR, float)

// libclc has the rest of this file as macros, or not at all.
#define MAD_HI(type) BUILTIN type mad_hi(type a, type b, type c) { return mul_hi(a, b) + c; }
#define MAD_HI_VECTORS(type) EACH_WIDTH(MAD_HI, type)
EACH_INTEGER(MAD_HI_VECTORS)

#define SMOOTHSTEP(type) \
    BUILTIN type smoothstep(double low, double high, type x) { return smoothstep((type)low, (type)high, x); }
SMOOTHSTEP(double2) SMOOTHSTEP(double3) SMOOTHSTEP(double4) SMOOTHSTEP(double8) SMOOTHSTEP(double16)

// A vector of three is copied as one of four.
#define COPY3(type, to, from)                                                                                       \
    BUILTIN event_t async_work_group_strided_copy(to type##3 *a, const from type##3 *b, size_t n, size_t stride,    \
                                                  event_t event) {                                                  \
        return async_work_group_strided_copy((to type##4 *)a, (const from type##4 *)b, n, stride, event);           \
    }                                                                                                               \
    BUILTIN event_t async_work_group_copy(to type##3 *a, const from type##3 *b, size_t n, event_t event) {          \
        return async_work_group_copy((to type##4 *)a, (const from type##4 *)b, n, event);                           \
    }
#define COPIES3(type) \
    COPY3(type, local, global) COPY3(type, global, local) BUILTIN void prefetch(const global type##3 *p, size_t n) {}
EACH_INTEGER(COPIES3) COPIES3(float) COPIES3(double)

#define ATOMIC(name, space, type, instruction)                                                           \
    BUILTIN type atom_##name(volatile space type *p, type value) {                                       \
        __asm__ volatile("atom." instruction " %0, [%1], %0;" : "+l"(value) : "l"((ulong)p) : "memory"); \
        return value;                                                                                    \
    }
#define ATOMICS64(space, ptx_space, type, sign)                                                          \
    ATOMIC(add, space, type, ptx_space ".add.u64") ATOMIC(xchg, space, type, ptx_space ".exch.b64")      \
    ATOMIC(min, space, type, ptx_space ".min." sign) ATOMIC(max, space, type, ptx_space ".max." sign)    \
    ATOMIC(and, space, type, ptx_space ".and.b64") ATOMIC(or, space, type, ptx_space ".or.b64")          \
    ATOMIC(xor, space, type, ptx_space ".xor.b64")                                                       \
    BUILTIN type atom_sub(volatile space type *p, type value) { return atom_add(p, -value); }            \
    BUILTIN type atom_inc(volatile space type *p) { return atom_add(p, (type)1); }                       \
    BUILTIN type atom_dec(volatile space type *p) { return atom_add(p, (type)-1); }                      \
    BUILTIN type atom_cmpxchg(volatile space type *p, type old, type value) {                            \
        return __sync_val_compare_and_swap(p, old, value);                                               \
    }
ATOMICS64(global, "global", long, "s64") ATOMICS64(global, "global", ulong, "u64")
ATOMICS64(local, "shared", long, "s64") ATOMICS64(local, "shared", ulong, "u64")
