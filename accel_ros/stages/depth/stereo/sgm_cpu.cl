// Semi-global matching for CPUs: census costs, summed along four paths in saturating bytes.
//
// A work-item walks a band of neighbouring rows there and back, with a row in each lane. It leaves the sums
// transposed, so that the next kernel can walk bands of columns with the same code, and choose the matches.

#include "cpu.h"

#define BAND 32  // lines for a work-item; cpu.py has this too

// A census is split over planes of bytes. AVX2 counts bits by looking up four at a time.
#if defined(__clang__) && defined(__AVX2__) && !defined(PORTABLE)
#define LANES 32
#define BITS 4
typedef uchar bytes __attribute__((ext_vector_type(32)));
typedef bytes unaligned_bytes __attribute__((aligned(1)));
typedef char builtin_bytes __attribute__((vector_size(32)));
#define LOAD(pointer) (*(global const unaligned_bytes *)(pointer))
#define AS_BYTES(value) __builtin_astype(value, bytes)
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
#define PIECES(pointer, stride) \
    (bytes)(ALIGNED(const uchar16, pointer), ALIGNED(const uchar16, pointer + 16 * stride))
#define PAIRS(i) i, i + 32, i + 1, i + 33, i + 2, i + 34, i + 3, i + 35
#define ZIP(a, b, i) __builtin_shufflevector(a, b, PAIRS(i), PAIRS(i + 4), PAIRS(i + 16), PAIRS(i + 20))
#define ZIP_LOW(a, b) ZIP(a, b, 0)
#define ZIP_HIGH(a, b) ZIP(a, b, 8)

INLINE bytes count_bits(bytes nibbles) {
    const uchar16 counts = (uchar16)(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
    const builtin_bytes table = __builtin_astype((bytes)(counts, counts), builtin_bytes);
    return AS_BYTES(__builtin_ia32_pshufb256(table, __builtin_astype(nibbles, builtin_bytes)));
}
#else
#define LANES 16
#define BITS 8
typedef uchar16 bytes;
#define LOAD(pointer) LOAD16(uchar, pointer)
#define AS_BYTES as_uchar16
#define PREFETCH(pointer)
#define PIECES(pointer, stride) ALIGNED(const uchar16, pointer)
#define ZIP_LOW(a, b) ((bytes)(a.lo, b.lo)).s08192a3b4c5d6e7f
#define ZIP_HIGH(a, b) ((bytes)(a.hi, b.hi)).s08192a3b4c5d6e7f
#define count_bits popcount
#endif
#define PLANES (CENSUS_BITS / BITS)

// Compilers know this form as one instruction.
INLINE bytes saturated_sum(bytes a, bytes b) { return MIN(a, ~b) + b; }

// Transposes a square of LANES bytes a side. Four rounds of zips transpose sixteen by sixteen.
INLINE void transpose(global const uchar *source, long source_stride, global uchar *target,
                      long target_stride) {
    for (int column = 0; column < LANES; column += 16) {
        bytes rows[16], zipped[16];
        EACH(i, 16) rows[i] = PIECES(source + i * source_stride + column, source_stride);
        EACH(round, 4) {
            EACH(i, 8) {
                zipped[2 * i] = ZIP_LOW(rows[i], rows[i + 8]);
                zipped[2 * i + 1] = ZIP_HIGH(rows[i], rows[i + 8]);
            }
            EACH(i, 16) rows[i] = zipped[i];
        }
        EACH(i, 16) ALIGNED(bytes, target + (column + i) * target_stride) = rows[i];
    }
}

INLINE int in_bands(int lines) { return (lines + BAND - 1) / BAND * BAND; }

INLINE size_t census_row(Search search, int image, int y) {
    return (size_t)(image * in_bands(search.height) + y) * PLANES * search.pitch;
}

// A work-item takes one row of one image. The last row also stands in for those that fill up its band.
kernel void describe(global const Search *given, global const uchar *extended, global uchar *census) {
    const Search search = *given;
    const int y = get_global_id(0), image = get_global_id(1);
    global const uchar *pixels = extended_row(search, extended, image, MIN(y, search.height - 1));
    global uchar *planes = census + census_row(search, image, y);
    for (int x = 0; x < search.pitch; x += LANES) {
        const bytes centre = LOAD(pixels + x);
        EACH(plane, PLANES) {
            bytes bits = 0;
            EACH(own, BITS) {
                const int bit = plane * BITS + own;
                const bytes neighbour = LOAD(pixels + census_dy(bit) * EXTENDED(search) + census_dx(bit) + x);
                bits = bits + bits - AS_BYTES(neighbour >= centre);
            }
            ALIGNED(bytes, planes + plane * search.pitch + x) = bits;
        }
    }
}

// The sums lie in square tiles of pixels. A tile has `depth` vectors for each of its lines.
INLINE global bytes *sums_at(Search search, global uchar *sums, int x, int y, int line) {
    const size_t tile = (size_t)(y / LANES) * (in_bands(search.width) / LANES) + x / LANES;
    return (global bytes *)sums + (tile * LANES + line % LANES) * search.depth;
}

typedef struct {
    global bytes *costs;  // for each candidate at the last pixel, and then one of 255
    bytes lowest;
    global ushort16 *totals;  // the last path's sums, as `choose` takes them: `depth` for each sixteen lanes
} Path;

// Each work-item has three times `depth` times BAND bytes of `scratch`.
INLINE Path new_path(Search search, global uchar *scratch) {
    global bytes *own = (global bytes *)(scratch + get_global_id(0) * 3 * search.depth * BAND);
    const Path path = {own, (bytes)(0), (global ushort16 *)(own + search.depth * (BAND / LANES))};
    for (int i = 0; i < search.count; i++) path.costs[i] = 0;
    path.costs[search.count] = (bytes)(255);
    return path;
}

typedef struct {
    global const uchar *left, *right;  // the census
    long plane, candidate;             // and its strides
    global bytes *sums;
    global const bytes *coming;  // the next step's sums, to fetch into the cache
} Step;

typedef enum { FIRST, MIDDLE, LAST } Turn;  // of a path among the four

typedef union {
    bytes whole;
    uchar16 sixteens[LANES / 16];
} Parts;

// Takes the path one pixel on, and adds it to the sums. Returns the least of those.
INLINE Parts advance(Search search, Path *path, Step at, Turn turn) {
    bytes own[PLANES];
    EACH(plane, PLANES) own[plane] = ALIGNED(const bytes, at.left + plane * at.plane);
    const bytes p1 = (bytes)((uchar)search.p1), jumped = path->lowest + (uchar)search.p2;
    bytes before = (bytes)(255), same = path->costs[0], lowest = (bytes)(255);
    Parts least = {(bytes)(255)};
    _Pragma("unroll 2") for (long i = 0; i < search.count; i++) {
        const bytes after = path->costs[i + 1], stepped = saturated_sum(MIN(before, after), p1);
        const bytes kept = MIN(same, jumped);
        bytes cost = MIN(kept, stepped) - path->lowest;
        EACH(plane, PLANES)
            cost += count_bits(own[plane] ^ LOAD(at.right + plane * at.plane + i * at.candidate));
        path->costs[i] = cost;
        lowest = MIN(lowest, cost);
        before = same;
        same = after;

        PREFETCH(at.coming + i);
        const Parts sum = {turn == FIRST ? cost : saturated_sum(cost, at.sums[i])};
        least.whole = MIN(least.whole, sum.whole);
        if (turn == LAST)
            EACH(part, LANES / 16)
                path->totals[part * search.depth + i] = CONVERT16(ushort, sum.sixteens[part]);
        else
            at.sums[i] = sum.whole;
    }
    path->lowest = lowest;
    return least;
}

// These sums lie one vector further on, so that each square can be transposed into the place before it.
INLINE Step horizontal_step(Search search, global const uchar *transposed, global uchar *sums, int x, int y,
                            int dx) {
    const int coming = MAX(x + dx, 0);
    transposed += x * PLANES * LANES;
    const Step at = {
        .left = transposed + census_row(search, 0, y),
        .right = transposed + census_row(search, 1, y),
        .plane = LANES,
        .candidate = PLANES * LANES,
        .sums = sums_at(search, sums, x, y, x) + 1,
        .coming = sums_at(search, sums, coming, y, coming),
    };
    return at;
}

INLINE Step vertical_step(Search search, global const uchar *census, global uchar *sums, int x, int y,
                          int dy) {
    const int coming = MAX(y + dy, 0);
    const Step at = {
        .left = census + census_row(search, 0, y) + x,
        .right = census + census_row(search, 1, y) + x,
        .plane = search.pitch,
        .candidate = 1,
        .sums = sums_at(search, sums, x, y, y),
        .coming = sums_at(search, sums, x, coming, coming),
    };
    EACH(plane, PLANES) {
        const long ahead = (2 * dy * PLANES + plane) * at.plane;
        PREFETCH(at.left + ahead);
        for (int i = 0; i < search.count + 64; i += 64) PREFETCH(at.right + ahead + i);
    }
    return at;
}

// The horizontal paths. `transposed` is scratch of the census's size.
kernel void across_and_back(global const Search *given, global const uchar *census, global uchar *transposed,
                            global uchar *sums, global uchar *scratch) {
    const Search search = *given;
    const int column = PLANES * LANES;  // bytes of a transposed census
    for (int y = get_global_id(0) * BAND; y < (get_global_id(0) + 1) * BAND; y += LANES) {
        for (int image = 0; image < 2; image++) {
            const size_t row = census_row(search, image, y);
            for (int x = 0; x < search.pitch; x += LANES)
                for (int plane = 0; plane < PLANES; plane++)
                    transpose(census + row + plane * search.pitch + x, PLANES * search.pitch,
                              transposed + row + x * column + plane * LANES, column);
        }

        Path path = new_path(search, scratch);
        for (int x = 0; x < search.width; x++)
            advance(search, &path, horizontal_step(search, transposed, sums, x, y, 1), FIRST);
        path = new_path(search, scratch);
        for (int x = search.width - 1; x >= 0; x--) {
            advance(search, &path, horizontal_step(search, transposed, sums, x, y, -1), MIDDLE);
            global bytes *line = sums_at(search, sums, x, y, x);
            if (x % LANES == 0)
                for (int i = 0; i < search.count; i++)
                    transpose((global uchar *)(line + i + 1), search.depth * LANES,
                              (global uchar *)(line + i), search.depth * LANES);
        }
    }
}

// The vertical paths, and the matches.
kernel void down_and_up(global const Search *given, global const uchar *census, global uchar *sums,
                        global uchar *scratch, global uint *matches) {
    const Search search = *given;
    for (int x = get_global_id(0) * BAND; x < (get_global_id(0) + 1) * BAND; x += LANES) {
        Path path = new_path(search, scratch);
        for (int y = 0; y < search.height; y++)
            advance(search, &path, vertical_step(search, census, sums, x, y, 1), MIDDLE);
        path = new_path(search, scratch);
        for (int y = search.height - 1; y >= 0; y--) {
            global uint16 *found = (global uint16 *)(matches + row_at(search, y) + x);
            PREFETCH(found);
            PREFETCH(found + 1);
            const Parts best = advance(search, &path, vertical_step(search, census, sums, x, y, -1), LAST);
            for (int part = 0; part < LANES / 16; part++)
                found[part] =
                    choose(search, path.totals + part * search.depth, CONVERT16(ushort, best.sixteens[part]));
        }
    }
}
