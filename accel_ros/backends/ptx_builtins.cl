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

BUILTIN float native_powr(float x, float y) { return __nvvm_ex2_approx_f(y * __nvvm_lg2_approx_f(x)); }
