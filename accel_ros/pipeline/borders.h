#pragma OPENCL FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Weverything"  // PoCL prints warnings, which users cannot act on

// On many processors PoCL cannot inline its own fma, and a call costs ten times the instruction.
#if defined(__clang__) && defined(__FMA__)
#define FMA(type, a, b, c) ({ _Pragma("clang fp contract(on)") const type sum = (a) * (b) + (c); sum; })
#else
#define FMA(type, a, b, c) fma(a, b, c)
#endif

enum { REPLICATE, REFLECT101, CONSTANT };

// The index that stands in for i where i lies outside 0..size, or -1 where the border's zero does.
static inline int bordered(int border, int i, int size) {
    if (border == CONSTANT) return (uint)i < (uint)size ? i : -1;
    if (border == REFLECT101 && size > 1)
        while ((uint)i >= (uint)size) i = i < 0 ? -i : 2 * size - 2 - i;
    return i < 0 ? 0 : i < size ? i : size - 1;
}

// The same for an element of a row, whose borders repeat whole pixels.
static inline int bordered_element(int border, int i, int pitch, int pixel) {
    if ((uint)i < (uint)pitch) return i;
    const int whole = (i < 0 ? i - pixel + 1 : i) / pixel;
    const int inside = bordered(border, whole, pitch / pixel);
    return inside < 0 ? -1 : i + (inside - whole) * pixel;
}
