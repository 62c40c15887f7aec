typedef float real;
typedef struct {
  char tag;
  int count;
} Pair;

kernel void add(global int *values, int addend) { values[get_global_id(0)] += addend; }

kernel void mixed(global real *out, real scale, uchar small, float3 shift, Pair pair, local int *scratch,
                  global const int *unused) {
  scratch[get_local_id(0)] = get_global_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  out[get_global_id(0)] =
      scale * scratch[get_local_size(0) - 1] + small + shift.z + pair.count + (unused ? 1000 : 0);
}

kernel __attribute__((reqd_work_group_size(2, 1, 1))) void paired(global uchar *image, global uchar *out) {
  out[get_global_id(0)] = image[get_global_id(0)] + get_local_id(0);
}
