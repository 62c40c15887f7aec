// Instructions that do several operations at once. Other vendors' compilers get the same arithmetic in plain C,
// which folds, because every selector, weight and factor is a constant.

#if (defined(__NV_CL_C_VERSION) || defined(__NVPTX__)) && !defined(ACCEL_ROS_BEFORE_SM_61)

// Each hexadecimal digit of the selector picks a byte: 0 to 3 from `low`, and 4 to 7 from `high`.
static inline int permute(int low, int high, int selector) {
    __asm__("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
    return low;
}

// Adds the products of four unsigned bytes and four weights, which are bytes too.
static inline int dot_unsigned(int bytes, int weights, int sum) {
    __asm__("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(bytes), "r"(weights));
    return sum;
}

static inline int dot_signed(int bytes, int weights, int sum) {
    __asm__("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(bytes), "r"(weights));
    return sum;
}

// sum + (value * factor >> 16), where all are from 0 to 2^24. Read as floats, such integers are evenly spaced,
// so rounding toward zero drops just the bits that the shift would. Floats have twice the integers' throughput.
static inline int add_high_product(int value, int factor, int sum) {
    float total = as_float(sum);
    __asm__("fma.rz.f32 %0, %1, %2, %0;" : "+f"(total) : "f"(as_float(value)), "f"(factor * 0x1p-16f));
    return as_int(total);
}

// A conversion takes four times as long, so this puts the byte into the low bits of 2^23.
static inline float byte_as_float(int word, int index) {
    return as_float(permute(word, as_int(0x1p23f), 0x7650 + index)) - 0x1p23f;
}

// Halves go to even, and NaN to 0.
static inline int nearest_byte(float value) {
    int byte;
    __asm__("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(byte) : "f"(value));
    return byte;
}

// Word `n` of the `count` bytes that start at `at`. A load costs the cache as much for a byte as for a word, so
// this loads aligned words. Each holds one of those bytes, and so lies on a page of the image.
static inline int run_word(global const uchar *image, int at, int count, int n) {
    global const int *words = (global const int *)(image + (at & ~3)) + n;
    const int skipped = at & 3;
    const int next = skipped + count - 4 * n > 4 ? words[1] : 0;
    return permute(words[0], next, 0x3210 + 0x1111 * skipped);
}

#else

static inline uint picked(int low, int high, int digit) {
    return (uint)(digit & 4 ? high : low) >> 8 * (digit & 3) & 255;
}

static inline int permute(int low, int high, int selector) {
    return picked(low, high, selector) | picked(low, high, selector >> 4) << 8 |
           picked(low, high, selector >> 8) << 16 | picked(low, high, selector >> 12) << 24;
}

#define PRODUCT(type, shift) (uchar)(bytes >> shift) * (type)(weights >> shift)

static inline int dot_unsigned(int bytes, int weights, int sum) {
    return sum + PRODUCT(uchar, 0) + PRODUCT(uchar, 8) + PRODUCT(uchar, 16) + PRODUCT(uchar, 24);
}

static inline int dot_signed(int bytes, int weights, int sum) {
    return sum + PRODUCT(char, 0) + PRODUCT(char, 8) + PRODUCT(char, 16) + PRODUCT(char, 24);
}

static inline int add_high_product(int value, int factor, int sum) { return sum + ((uint)value * factor >> 16); }

static inline float byte_as_float(int word, int index) { return picked(word, 0, index); }

static inline int nearest_byte(float value) {
    const float positive = value > 0 ? value : 0;
    return as_int((positive < 255 ? positive : 255) + 0x1.8p23f) - as_int(0x1.8p23f);
}

#define RUN_BYTE(i) (4 * n + i < count ? (uint)image[at + 4 * n + i] << 8 * i : 0)

static inline int run_word(global const uchar *image, int at, int count, int n) {
    return RUN_BYTE(0) | RUN_BYTE(1) | RUN_BYTE(2) | RUN_BYTE(3);
}

#endif

// The low bytes of four numbers.
static inline int packed(int a, int b, int c, int d) {
    return permute(permute(a, b, 0x40), permute(c, d, 0x40), 0x5410);
}
