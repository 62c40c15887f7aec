// The same sums as vector_add/vadd, for a device whose fast path is the fused multiply-add.
kernel void vadd(global const float *a, global const float *b, global float *sum) {
    size_t i = get_global_id(0);
    sum[i] = fma(a[i], 1.0f, b[i]);
}
