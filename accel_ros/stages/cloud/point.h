// Reads and writes points whose fields may lie at any offset.
// `layout` holds the offsets of x, y and z, then the size of a point.
// `count` is on the device, so that a chain of filters never waits for the host.

enum { INT8 = 1, UINT8, INT16, UINT16, INT32, UINT32, FLOAT32, FLOAT64, INT64, UINT64 }; // PointField's

#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define ON_A_CPU
#endif

#define POINT(cloud, index) ((cloud) + (size_t)(index) * layout.w)
#define BLOCKS(points, size) (((points) + (size) - 1) / (size))

// A loop over this work-item's share of 0 to n. The shares are even and unbroken, however many items there are.
#ifdef ON_A_CPU // A thread takes neighbouring items, so those with no share must not all come last.
#define SHARE_START(item, n) (int)((long)(n) * (item) / get_global_size(0))
#define EACH(i, n)                                                                                           \
    for (int i = SHARE_START(get_global_id(0), n), i##_end = SHARE_START(get_global_id(0) + 1, n); i < i##_end; i++)
#else
#define EACH(i, n)                                                                                           \
    for (int i##_share = ((n) + (int)get_global_size(0) - 1) / (int)get_global_size(0),                      \
             i = (int)get_global_id(0) * i##_share, i##_end = min(i + i##_share, (int)(n));                  \
         i < i##_end; i++)
#endif

#ifdef ON_A_CPU // the compiler does not always see one load in the four
typedef uint Word __attribute__((aligned(1), may_alias));
static inline uint word_at(global const uchar *p) { return *(global const Word *)p; }
#else
static inline uint word_at(global const uchar *p) { return p[0] | p[1] << 8 | p[2] << 16 | (uint)p[3] << 24; }
#endif

static inline float float_at(global const uchar *p) { return as_float(word_at(p)); }

static inline void put_float(global uchar *p, float value) {
    uint word = as_uint(value);
    p[0] = word, p[1] = word >> 8, p[2] = word >> 16, p[3] = word >> 24;
}

static inline float number_at(global const uchar *p, int type) {
    switch (type) {
    case FLOAT32: return float_at(p);
    case INT8: return (char)p[0];
    case INT16: return (short)(p[0] | p[1] << 8);
    case UINT16: return p[0] | p[1] << 8;
    case INT32: return (int)word_at(p);
    case UINT32: return word_at(p);
    case INT64: return (long)upsample(word_at(p + 4), word_at(p));
    case UINT64: return upsample(word_at(p + 4), word_at(p));
    case FLOAT64: { // by hand, since the device may have no doubles
        ulong bits = upsample(word_at(p + 4), word_at(p));
        float size = ldexp((float)(bits << 12 >> 12 | 1ul << 52), (int)(bits >> 52 & 0x7ff) - 1075);
        return bits >> 63 ? -size : size;
    }
    default: return p[0];
    }
}

static inline float3 position_of(global const uchar *point, int4 layout) {
    return (float3)(float_at(point + layout.x), float_at(point + layout.y), float_at(point + layout.z));
}

static inline void put_position(global uchar *point, int4 layout, float3 p) {
    put_float(point + layout.x, p.x), put_float(point + layout.y, p.y), put_float(point + layout.z, p.z);
}

static inline void copy_point(global const uchar *from, global uchar *to, int size) {
    int byte = 0;
    for (; byte + 16 <= size; byte += 16) {
#ifdef ON_A_CPU // one move, at any alignment
        __builtin_memcpy(to + byte, from + byte, 16);
#else
        vstore16(vload16(0, from + byte), 0, to + byte);
#endif
    }
    for (; byte + 4 <= size; byte += 4)
        put_float(to + byte, float_at(from + byte));
    for (; byte < size; byte++)
        to[byte] = from[byte];
}

static inline bool is_finite(float value) { return (as_uint(value) & 0x7fffffff) < 0x7f800000; }

// Sensors write "no return" as NaN or as (0, 0, 0).
static inline bool is_measured(float3 p) {
    uint x = as_uint(p.x) << 1, y = as_uint(p.y) << 1, z = as_uint(p.z) << 1; // without their signs
    uint largest = x > y ? x : y;
    largest = largest > z ? largest : z;
    return largest - 1 < 0xfeffffff;
}

// These stand in for fmin and fmax, whose care for NaN makes them slow on a CPU.
static inline float lesser(float a, float b) { return a < b ? a : b; }

static inline float greater(float a, float b) { return a > b ? a : b; }

// Most keys lose, and on a CPU a read is far cheaper than an atomic. A stale read only costs the atomic.
static inline void keep_largest(volatile global uint *place, uint key) {
#ifdef ON_A_CPU
    if (*place >= key)
        return;
#endif
    atomic_max(place, key);
}

// Scatters three numbers over the slots of a hash table.
static inline uint slot_of(uint x, uint y, uint z, uint slots) {
    uint mixed = (x ^ x >> 15) * 0x8da6b343u + (y ^ y >> 15) * 0xd8163841u + (z ^ z >> 15) * 0xcb1ab31fu;
    return (ulong)((mixed ^ mixed >> 15) * 0x9e3779b1u) * slots >> 32;
}
