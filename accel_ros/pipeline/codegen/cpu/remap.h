// Eight pixels of a bilinear remap, as language/remap.py defines it.
// Each half of a register holds the 2x2 source of one pixel, so two instructions that multiply and add in
// pairs blend all its channels. With one channel in each register, the same takes three times as long.
#ifdef __AVX2__
typedef char bytes32 __attribute__((vector_size(32)));
typedef short shorts16 __attribute__((vector_size(32)));
typedef int ints8 __attribute__((vector_size(32)));
typedef long longs4 __attribute__((vector_size(32)));
typedef bytes32 unaligned_bytes32 __attribute__((aligned(1)));
#define AS(type, value) __builtin_astype(value, type)
#define PICK(value, ...) __builtin_ia32_pshufb256(AS(bytes32, value), (bytes32){__VA_ARGS__, __VA_ARGS__})
#define FOUR(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define NONE -1

static inline __attribute__((always_inline)) void remap8(
    global uchar *out, global const uchar *image, int pitch, int channels,
    global const int *corners, global const uchar *all_weights
) {
    // The lower row's eight bytes end with its pixels, and so never pass the image's end.
    const int spare = 8 - 2 * channels;
    global const uchar *lower = image + pitch - spare;
    const bytes32 weights = LOAD(bytes32, all_weights);
    ints8 blended[4];
#pragma unroll
    for (int n = 0; n < 4; n++) {
        const uint first = corners[n], second = corners[n + 4];
        const longs4 sources = {
            LOAD(ulong, image + first), LOAD(ulong, lower + first),
            LOAD(ulong, image + second), LOAD(ulong, lower + second),
        };
#define CHANNEL(c) c, c + channels, 8 + spare + c, 8 + spare + c + channels
        const bytes32 pairs = PICK(sources, CHANNEL(0), CHANNEL(1), CHANNEL(2), CHANNEL(3));
        const bytes32 across = PICK(weights, FOUR(4 * n, 4 * n + 1, 4 * n, 4 * n + 1));
        const bytes32 down = PICK(weights, FOUR(4 * n + 2, NONE, 4 * n + 3, NONE));
        const shorts16 rows = __builtin_ia32_pmaddubsw256(pairs, across);
        blended[n] = __builtin_ia32_pmaddwd256(rows, AS(shorts16, down)) >> 9;
    }
    const shorts16 low = (__builtin_ia32_packssdw256(blended[0], blended[1]) + (short)1) >> 1;
    const shorts16 high = (__builtin_ia32_packssdw256(blended[2], blended[3]) + (short)1) >> 1;
    const bytes32 pixels = __builtin_ia32_packuswb256(low, high);
    if (channels == 4) {
        STORE(bytes32, out, pixels);
        return;
    }
    const ints8 halves = AS(ints8, PICK(pixels, 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, FOUR(NONE)));
    const ints8 packed = __builtin_shufflevector(halves, halves, 0, 1, 2, 4, 5, 6, 3, 7);
    STORE(uchar16, out, AS(uchar32, packed).lo);
    STORE(ulong, out + 16, AS(longs4, packed)[2]);
}
#endif
