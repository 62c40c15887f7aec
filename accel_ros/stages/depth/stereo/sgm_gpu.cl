// Semi-global matching for GPUs: census costs, summed along four paths in saturating bytes.

#include "gpu.h"

#define AHEAD 8  // pixels that a warp reads before it works on them, to hide latency; gpu.py has this too

kernel void describe(global const Search *given, global const uchar *left, global const uchar *right,
                            global ushort *census) {
    const Search search = *given;
    const int column = get_global_id(0), y = get_global_id(1), image = get_global_id(2);
    global const uchar *pixels = image ? right : left;
    const int x = column + origin(search, image), centre = pixel_at(search, pixels, x, y);
    uint bits = 0;
    EACH(bit, CENSUS_BITS)
        bits = 2 * bits + (pixel_at(search, pixels, x + census_dx(bit), y + census_dy(bit)) >= centre);
    census[row_of(search, image, y) + column] = bits;
}

typedef struct {
    global const ushort *census;
    global uint2 *sums;         // a byte for each candidate
    global const uint2 *other;  // other paths' sums
    bool adds_to_sums, adds_other;
} Pass;

INLINE uint byte_of(uint2 bytes, int k) { return (k < 4 ? bytes.x : bytes.y) >> k % 4 * 8 & 255; }
INLINE uint packed(const uint *bytes) {
    return bytes[0] + bytes[1] * 0x100 + bytes[2] * 0x10000 + bytes[3] * 0x1000000;
}

// Takes a path one pixel on. `path` is as borrow_neighbours has it, and `lowest` is the least of its costs.
INLINE void advance(Search search, Team team, const uint *distances, uint *path, uint *lowest) {
    borrow_neighbours(team, path, 255);
    uint costs[SHARE], own_lowest = 255;
    EACH(k, SHARE) {
        const uint nearby = min(path[k + 1], min(path[k], path[k + 2]) + search.p1);
        costs[k] =
            (distances[k] + min(nearby, *lowest + search.p2) - *lowest) | (padding(search, team, k) & 255);
        own_lowest = min(own_lowest, costs[k]);
    }
    EACH(k, SHARE) path[k + 1] = costs[k];
    *lowest = team_min(team, own_lowest);
}

// Walks this team's line in the direction (dx, dy).
INLINE void walk(Search search, Team team, Pass pass, int dx, int dy) {
    const int lines = dx ? search.height : search.width, steps = dx ? search.width : search.height;
    const int line = min(team.line, lines - 1), start = dx + dy > 0 ? 0 : steps - 1;
    const int x = dx ? start : line, y = dx ? line : start, ahead = team.in_warp ? AHEAD : 1;
    const int census_step = dy * search.pitch + dx, sums_step = (dy * search.width + dx) * team.size;
    global const ushort *left = pass.census + row_of(search, 0, y) + search.margin + x;
    global const ushort *right = pass.census + row_of(search, 1, y) + search.margin + x + team.member * SHARE;
    const size_t first = ((size_t)y * search.width + x) * team.size + team.member;
    global uint2 *sums = pass.sums + first;
    global const uint2 *other = pass.other + first;
    uint path[SHARE + 2] = {0}, lowest = 0;

    for (int remaining = steps; remaining > 0; remaining -= ahead) {
        uint distances[AHEAD][SHARE];
        uint2 so_far[AHEAD], others[AHEAD];
        EACH(n, AHEAD)
            if (n < ahead) {
                // The census's rows have margins. So loads along a row are unguarded, and pixels share them.
                const int inside = min(n, remaining - 1), offset = (dx ? n : inside) * census_step;
                EACH(k, SHARE) distances[n][k] = popcount((uint)left[offset] ^ (right + offset)[k]);
                so_far[n] = pass.adds_to_sums && team.line < lines ? sums[inside * sums_step] : (uint2)(0);
                others[n] = pass.adds_other ? other[inside * sums_step] : (uint2)(0);
            }
        EACH(n, AHEAD)
            if (n < ahead) {
                advance(search, team, distances[n], path, &lowest);
                uint totals[SHARE];
                EACH(k, SHARE) totals[k] = path[k + 1];
                if (pass.adds_to_sums)
                    EACH(k, SHARE)
                        totals[k] = min(totals[k] + byte_of(so_far[n], k) + byte_of(others[n], k), 255u);
                if (team.line < lines && n < remaining)
                    sums[n * sums_step] = (uint2)(packed(totals), packed(totals + 4));
            }
        left += ahead * census_step;
        right += ahead * census_step;
        sums += ahead * sums_step;
        other += ahead * sums_step;
    }
}

// Both horizontal paths run at once, because an image has too few rows to fill a large GPU.
kernel void across(global const Search *given, global const ushort *census, global uint2 *rightward,
                   global uint2 *leftward) {
    const Search search = *given;
    const bool back = get_group_id(1);
    const Pass pass = {census, back ? leftward : rightward, rightward, false, false};
    WITH_TEAM(search, back ? walk(search, team, pass, -1, 0) : walk(search, team, pass, 1, 0));
}

// Adds its own path and the leftward one to the sums.
kernel void down(global const Search *given, global const ushort *census, global uint2 *sums,
                 global const uint2 *leftward) {
    const Search search = *given;
    const Pass pass = {census, sums, leftward, true, true};
    WITH_TEAM(search, walk(search, team, pass, 0, 1));
}

kernel void up(global const Search *given, global const ushort *census, global uint2 *sums) {
    const Search search = *given;
    const Pass pass = {census, sums, sums, true, false};
    WITH_TEAM(search, walk(search, team, pass, 0, -1));
}

INLINE uint byte_of_sixteen(uint4 bytes, int k) { return byte_of(k < 8 ? bytes.lo : bytes.hi, k % 8); }

// A work-item takes a pixel. That needs a third of the instructions that a team would.
kernel void choose(global const Search *given, global const uint4 *sums, global uint *matches) {
    const Search search = *given;
    const int pixel = get_global_id(0), words = (search.count + 15) / 16;
    if (pixel >= search.width * search.height)
        return;
    sums += (size_t)pixel * (search.depth / 16);
    uint key = NO_MATCH;
    for (int word = 0; word < words; word++) {
        const uint4 costs = sums[word];
        uint least = NO_MATCH;
        EACH(k, 16) least = min(least, byte_of_sixteen(costs, k) * 65536 + k);
        key = min(key, least + 16 * word);
    }
    const uint best = key >> 16, candidate = key & 0xFFFF, limit = rival_limit(search, best);

    // Adding this to a cost sets the ninth bit of its 16 if the cost is over the limit.
    const uint4 complement = (uint4)((255 - min(limit, 255u)) * 0x10001);
    uint4 over = (uint4)(0);
    for (int word = 0; word < words; word++) {
        const uint4 even = sums[word] & 0xFF00FF, odd = sums[word] >> 8 & 0xFF00FF;
        over += ((even + complement) >> 8 & 0x10001) + ((odd + complement) >> 8 & 0x10001);
    }
    const uint close = 16 * words - ((over.x + over.y + over.z + over.w) * 0x10001 >> 16);

    global const uchar *costs = (global const uchar *)sums;
    const bool has_before = candidate > 0, has_after = candidate < search.count - 1;
    const uint before = costs[candidate - has_before], after = costs[candidate + has_after];
    const uint beside = (has_before && before <= limit) + (has_after && after <= limit);
    const bool ambiguous = search.uniqueness > 0 && close > 1 + beside;
    matches[pixel] = ambiguous ? NO_MATCH : refined(search, candidate, before, best, after);
}
