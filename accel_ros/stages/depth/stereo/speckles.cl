// Removes speckles, which are small regions of similar positions, and writes the disparities.
//
// A work-item takes a span of one row: the whole row on a CPU, and a few pixels on a GPU. It cuts the span
// into runs of similar pixels, and a union-find forest joins the runs into regions. A run is known by the
// index of its first pixel.

#include "search.h"
#include "../../forest.h"

// speckles.py writes this.
typedef struct {
    int width, height, pitch;
    int span;     // pixels for a work-item
    int range;    // the largest difference between similar positions
    int largest;  // pixels in a speckle
} Speckles;

typedef struct {
    int x, y;
    int start, end;  // indices
} Span;

// Work-items past the image get an empty span.
INLINE Span span_of(Speckles speckles) {
    const int in_row = (speckles.width + speckles.span - 1) / speckles.span, item = get_global_id(0);
    const int x = item % in_row * speckles.span, y = item / in_row, start = y * speckles.pitch + x;
    const Span span = {x, y, start,
                       y < speckles.height ? start + MIN(speckles.span, speckles.width - x) : start};
    return span;
}

INLINE bool similar(int a, int b, int range) {
    return (uint)(a - b + range) <= 2 * range && (a == UNKNOWN) == (b == UNKNOWN);
}

kernel void find_runs(global const Speckles *given, global const ushort *positions, global ushort *lengths,
                      global int *parents, global int *sizes) {
    const Span span = span_of(*given);
    const int range = given->range;
    for (int run = span.start, next; run < span.end; run = next) {
        next = run + 1;
        while (next < span.end && similar(positions[next - 1], positions[next], range)) next++;
        lengths[run] = next - run;
        sizes[run] = 0;
        parents[run] = run;
        parents[next - 1] = run;  // by which the next span finds this run
    }
}

kernel void join_runs(global const Speckles *given, global const ushort *positions,
                      global const ushort *lengths, global int *parents) {
    const Span span = span_of(*given);
    const int range = given->range, pitch = given->pitch, start = span.start;
    if (start == span.end)
        return;
    if (span.x > 0 && positions[start] != UNKNOWN && similar(positions[start - 1], positions[start], range))
        unite(parents, start - 1, start);
    if (span.y == 0)
        return;
    // Each turn takes the stretch that one run shares with one run of the row above.
    for (int pixel = start, run = start, above = start - pitch; pixel < span.end;) {
        const int run_end = run + lengths[run], above_end = above + lengths[above] + pitch;
        const int shared_end = MIN(run_end, above_end);
        if (positions[run] != UNKNOWN && positions[above] != UNKNOWN) {
            while (pixel < shared_end && !similar(positions[pixel - pitch], positions[pixel], range)) pixel++;
            if (pixel < shared_end)
                unite(parents, above, run);
        }
        pixel = shared_end;
        if (pixel == run_end)
            run = pixel;
        if (pixel == above_end)
            above = pixel - pitch;
    }
}

// Counts a region's pixels only until it is known to be no speckle, or its runs would all queue for one word.
kernel void measure_regions(global const Speckles *given, global const ushort *lengths, global int *parents,
                            volatile global int *sizes) {
    const Span span = span_of(*given);
    for (int run = span.start; run < span.end; run += lengths[run]) {
        const int root = root_of(parents, run);
        if (sizes[root] <= given->largest)
            atomic_add(sizes + root, (int)lengths[run]);
    }
}

// The last candidate has the position `last` and the disparity `lowest`. No rounding goes below that.
kernel void write_disparities(global const Speckles *given, global const ushort *positions,
                              global const ushort *lengths, global int *parents, global const int *sizes,
                              global float *disparities, int last, float lowest, float unknown) {
    const Span span = span_of(*given);
    const int largest = given->largest, gaps = span.y * (given->pitch - given->width);
    for (int run = span.start; run < span.end; run += lengths[run]) {
        const int end = run + lengths[run];
        if (positions[run] == UNKNOWN ||
            (largest && end - run <= largest && sizes[root_of(parents, run)] <= largest))
            for (int pixel = run; pixel < end; pixel++) disparities[pixel - gaps] = unknown;
        else
            for (int pixel = run; pixel < end; pixel++)
                disparities[pixel - gaps] = lowest + (last - positions[pixel]) * (1.0f / SUBPIXELS);
    }
}
