// Turns an image of bytes by a quarter. On a CPU, a gather down each column would take eight times as long.

#define SIDE 16  // of a block

typedef uchar16 Row __attribute__((aligned(1)));

// Turns the block whose corner is (x, y). Four rounds of interleaving the upper rows with the lower transpose it.
static inline __attribute__((always_inline)) void turn_block(global const uchar *image, int width, int height,
                                                             int clockwise, global uchar *turned, int x, int y) {
    uchar16 rows[SIDE], woven[SIDE];
    const long down = clockwise ? -width : width, across = clockwise ? height : -height;
    image += (clockwise ? y + SIDE - 1 : y) * width + x;
    turned += clockwise ? x * height + height - SIDE - y : (width - 1 - x) * height + y;
#pragma unroll
    for (int n = 0; n < SIDE; n++) rows[n] = *(global const Row *)(image + n * down);
#pragma unroll
    for (int pass = 0; pass < 4; pass++) {
#pragma unroll
        for (int n = 0; n < SIDE / 2; n++) {
            const uchar16 a = rows[n], b = rows[n + SIDE / 2];
            woven[2 * n] = (uchar16)(a.lo, b.lo).s08192a3b4c5d6e7f;
            woven[2 * n + 1] = (uchar16)(a.hi, b.hi).s08192a3b4c5d6e7f;
        }
#pragma unroll
        for (int n = 0; n < SIDE; n++) rows[n] = woven[n];
    }
#pragma unroll
    for (int n = 0; n < SIDE; n++) *(global Row *)(turned + n * across) = rows[n];
}

// For CPUs. A work-item takes a band of columns, at least a block wide. Its last blocks overlap those before them.
kernel void turn_band(global const uchar *image, int width, int height, int clockwise, global uchar *turned) {
    const int left = width * get_global_id(0) / get_global_size(0);
    const int last_x = width * (get_global_id(0) + 1) / get_global_size(0) - SIDE, last_y = height - SIDE;
    for (int x = left; x < last_x + SIDE; x += SIDE)
        for (int y = 0; y < height; y += SIDE)
            turn_block(image, width, height, clockwise, turned, x < last_x ? x : last_x, y < last_y ? y : last_y);
}

// For GPUs. A work-item writes one pixel.
kernel void turn_pixel(global const uchar *image, int width, int height, int clockwise, global uchar *turned) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < height && y < width)
        turned[y * height + x] = image[clockwise ? (height - 1 - x) * width + y : x * width + width - 1 - y];
}
