// Draws the pixels of a depth image where they land in another camera's, and keeps the nearest of each.
//
// A landing is `words` words: a depth, the first pixel that it covers as y << 16 | x, and perhaps the last.
// Positive floats are ordered as their bits are, and NaN comes after them all, so depths are compared as
// integers.

#define NOT_A_NUMBER 0x7FC00000u
#define NOWHERE 0xFFFFFFFFu

// For CPUs. Each work-item owns a band of rows, and so needs no atomics.
kernel void draw_band(global const uint *landings, int count, int words, global uint *nearest, int width,
                      int height) {
    const uint start = height * get_global_id(0) / get_global_size(0);
    const uint end = height * (get_global_id(0) + 1) / get_global_size(0);
    for (size_t pixel = start * width; pixel < end * width; pixel++) nearest[pixel] = NOT_A_NUMBER;

    global const uint *const stop = landings + (size_t)count * words;
    if (words == 2) {
        for (; landings < stop; landings += 2) {
            const uint y = landings[1] >> 16, x = landings[1] & 0xFFFF;
            if (y - start < end - start && landings[0] < nearest[y * width + x])
                nearest[y * width + x] = landings[0];
        }
        return;
    }
    for (; landings < stop; landings += 3) {
        const uint depth = landings[0], first = landings[1], last = landings[2];
        const uint top = first >> 16 > start ? first >> 16 : start,
                   bottom = last >> 16 < end ? (last >> 16) + 1 : end;
        for (uint y = top; y < bottom; y++) {
            global uint *const row = nearest + y * width;
            for (uint x = first & 0xFFFF; x <= (last & 0xFFFF); x++)
                if (depth < row[x])
                    row[x] = depth;
        }
    }
}

kernel void clear(global uint *nearest, int width, int height) {
    if (get_global_id(0) < width * height)
        nearest[get_global_id(0)] = NOT_A_NUMBER;
}

// For GPUs, after `clear`. A work-item takes one landing.
kernel void draw(global const uint *landings, int count, int words, global uint *nearest, int width) {
    if (get_global_id(0) >= count)
        return;
    landings += get_global_id(0) * words;
    const uint depth = landings[0], first = landings[1], last = landings[words - 1];
    if (first == NOWHERE)
        return;
    for (uint y = first >> 16; y <= last >> 16; y++)
        for (uint x = first & 0xFFFF; x <= (last & 0xFFFF); x++) atomic_min(nearest + y * width + x, depth);
}
