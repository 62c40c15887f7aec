// `weight` is the second image's share, from 0 to 256.
kernel void blend(global const uchar *first, global const uchar *second, global uchar *out, int weight) {
    size_t i = get_global_id(0);
    out[i] = (first[i] * (256 - weight) + second[i] * weight + 128) >> 8;
}
