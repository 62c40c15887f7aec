// Turns an image by a quarter. On a CPU, a gather down each column would take several times as long.

#define INLINE static inline __attribute__((always_inline))
#define SIDE 16   // pixels, of a block
#define STRIP 64  // columns, so that whole cache lines are read

#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer), 0, 2)
#else
#define PREFETCH(pointer)
#endif

typedef uchar16 Row __attribute__((aligned(1)));
typedef uint Word __attribute__((aligned(1)));

// These transpose a block. Its rows are `down` bytes apart in the image, and `across` bytes in the result.

// Four rounds of interleaving the upper rows with the lower do it for pixels of one byte.
INLINE void transpose_bytes(global const uchar *from, long down, global uchar *to, long across) {
    uchar16 rows[SIDE], woven[SIDE];
#pragma unroll
    for (int n = 0; n < SIDE; n++) rows[n] = *(global const Row *)(from + n * down);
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
    for (int n = 0; n < SIDE; n++) *(global Row *)(to + n * across) = rows[n];
}

// Moves pixels of two to four bytes as whole words, so each spills into the next, which is written later.
// A block at the end of a row or a column has no next pixel, and moves bytes.
INLINE void transpose_words(global const uchar *from, long down, global uchar *to, long across, long size,
                            bool is_last) {
    for (int x = 0; x < SIDE; x++, from += size, to += across) {
        if (is_last) {
            for (int byte = 0; byte < size; byte++)
#pragma unroll
                for (int y = 0; y < SIDE; y++) to[y * size + byte] = from[y * down + byte];
        } else {
#pragma unroll
            for (int y = 0; y < SIDE; y++) *(global Word *)(to + y * size) = *(global const Word *)(from + y * down);
        }
    }
}

// Works down the columns from `left` to `right`, and asks for the memory of the blocks below in good time.
INLINE void transpose_strip(global const uchar *image, long down, global uchar *turned, long across, long size,
                            int left, int right, int width, int height) {
    for (int top = 0; top < height; top += SIDE)
        for (int start = left; start < right; start += SIDE) {
            const int x = start < right - SIDE ? start : right - SIDE, y = top < height - SIDE ? top : height - SIDE;
            global const uchar *const from = image + y * down + x * size;
            global uchar *const to = turned + x * across + y * size;
            for (int n = 0; n < SIDE; n++) {
                PREFETCH(from + (SIDE + n) * down + SIDE * size - 1);
                PREFETCH(to + n * across + 112);
            }
            const bool is_last = x == width - SIDE || y == height - SIDE;
            if (size == 1)
                transpose_bytes(from, down, to, across);
            else if (size == 3)  // a constant size saves a quarter of the time
                transpose_words(from, down, to, across, 3, is_last);
            else
                transpose_words(from, down, to, across, size, is_last);
        }
}

// For CPUs. A work-item takes a band of columns, at least a block wide. Its last blocks overlap those before them.
// A turn is a transposition that reads or writes its rows from the bottom up. A pixel has `size` bytes.
kernel void turn_band(global const uchar *image, int width, int height, int size, int clockwise,
                      global uchar *turned) {
    const long down = (clockwise ? -width : width) * size, across = (clockwise ? height : -height) * size;
    if (clockwise)
        image -= (height - 1) * down;
    else
        turned -= (width - 1) * across;
    const int start = width * get_global_id(0) / get_global_size(0);
    const int end = width * (get_global_id(0) + 1) / get_global_size(0);
    for (int left = start; left < end; left += STRIP)
        transpose_strip(image, down, turned, across, size, left, min(left + STRIP, end), width, height);
}

// For GPUs. A work-item writes one pixel of one byte.
kernel void turn_pixel(global const uchar *image, int width, int height, int clockwise, global uchar *turned) {
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < height && y < width)
        turned[y * height + x] = image[clockwise ? (height - 1 - x) * width + y : x * width + width - 1 - y];
}
