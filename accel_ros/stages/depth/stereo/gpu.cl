// Semi-global and block matching for GPUs.
//
// A team of work-items walks along one row or column. Each member holds SHARE of a pixel's candidates in
// registers. On NVIDIA a team within a warp trades them by shuffles, and elsewhere through local memory.

#include "search.h"
typedef uint positions;
#include "median.h"

#define SHARE 8
#define LARGEST_GROUP 512
#define AHEAD 8     // pixels that a warp reads before it works on them, to hide the memory's latency
#define SEGMENT 64  // pixels that block matching slides over; schedule.py has SHARE and these two as well

typedef struct {
    int size, member;
    int line;     // the team's number
    bool in_warp;  // a constant wherever it is read
    local uint *shared;
} Team;

INLINE Team team_of(Search search, bool in_warp, local uint *shared) {
    const int size = search.depth / SHARE, item = get_global_id(0);
    const Team team = {size, item & (size - 1), item / size, in_warp, shared};
    return team;
}

#if (defined(__NV_CL_C_VERSION) || defined(__NVPTX__)) && !defined(PORTABLE)
#define FITS_WARP(search) (search.depth <= 32 * SHARE)
#define SHUFFLE(mode, value, lanes, bound) \
    __asm__ volatile("shfl.sync." mode ".b32 %0, %0, %1, " bound ", -1;" : "+r"(value) : "r"(lanes))
#else
#define FITS_WARP(search) false
#define SHUFFLE(mode, value, lanes, bound)
#endif

INLINE uint team_min(Team team, uint value) {
    if (team.in_warp) {
        EACH(level, 5) {
            uint traded = value;
            SHUFFLE("bfly", traded, 1 << level & (team.size - 1), "31");
            value = min(value, traded);
        }
        return value;
    }
    const int item = get_local_id(0);
    team.shared[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = 1; other < team.size; other++) value = min(value, team.shared[item ^ other]);
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

// Sets costs[0] and costs[SHARE + 1] to the candidates on either side of this member's, or to `beyond`.
INLINE void borrow_neighbours(Team team, uint *costs, uint beyond) {
    uint before = costs[SHARE], after = costs[1];
    if (team.in_warp) {
        SHUFFLE("up", before, 1, "0");
        SHUFFLE("down", after, 1, "31");
    } else {
        const int item = get_local_id(0), last = get_local_size(0) - 1;
        team.shared[item] = before << 16 | after;
        barrier(CLK_LOCAL_MEM_FENCE);
        before = team.shared[max(item - 1, 0)] >> 16;
        after = team.shared[min(item + 1, last)] & 0xFFFF;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    costs[0] = team.member == 0 ? beyond : before;
    costs[SHARE + 1] = team.member == team.size - 1 ? beyond : after;
}

// All ones for this member's candidates that lie past the last.
INLINE uint padding(Search search, Team team, int own) { return team.member * SHARE + own < search.count ? 0 : ~0u; }

// A match is ambiguous if a candidate that is not beside the best costs this or less.
INLINE uint rival_limit(Search search, uint best) { return best + best * search.uniqueness / 100; }

// Fits a V through the costs of the best candidate and its neighbours. The first of equal costs is the best.
INLINE uint refined(Search search, uint candidate, uint before, uint best, uint after) {
    uint position = candidate * SUBPIXELS;
    if (candidate > 0 && candidate < search.count - 1) {
        const uint slope = max(before, after) - best;
        position += (SUBPIXELS * (slope + before - after) + slope) / (2 * slope) - SUBPIXELS / 2;
    }
    return best << 16 | position;
}

INLINE int pixel_at(Search search, global const uchar *image, int x, int y) {
    return image[clamp(y, 0, search.height - 1) * search.width + clamp(x, 0, search.width - 1)];
}

// Where a row's features begin.
INLINE size_t row_of(Search search, int image, int y) {
    return (size_t)(image * search.height + clamp(y, 0, search.height - 1)) * search.pitch;
}

// Semi-global matching

kernel void describe_census(global const Search *given, global const uchar *left, global const uchar *right,
                            global ushort *census) {
    const Search search = *given;
    const int column = get_global_id(0), y = get_global_id(1), image = get_global_id(2);
    global const uchar *pixels = image ? right : left;
    const int x = column + origin(search, image), centre = pixel_at(search, pixels, x, y);
    uint bits = 0;
    EACH(bit, CENSUS_BITS) bits = 2 * bits + (pixel_at(search, pixels, x + census_dx(bit), y + census_dy(bit)) >= centre);
    census[row_of(search, image, y) + column] = bits;
}

typedef struct {
    global const ushort *census;
    global uint2 *sums;         // a byte for each candidate
    global const uint2 *other;  // other paths' sums
    bool adds_to_sums, adds_other;
} Pass;

INLINE uint byte_of(uint2 bytes, int k) { return (k < 4 ? bytes.x : bytes.y) >> k % 4 * 8 & 255; }
INLINE uint packed(const uint *bytes) { return bytes[0] + bytes[1] * 0x100 + bytes[2] * 0x10000 + bytes[3] * 0x1000000; }

// Takes a path one pixel on. `path` is as borrow_neighbours has it, and `lowest` is the least of its costs.
INLINE void advance(Search search, Team team, const uint *distances, uint *path, uint *lowest) {
    borrow_neighbours(team, path, 255);
    uint costs[SHARE], own_lowest = 255;
    EACH(k, SHARE) {
        const uint nearby = min(path[k + 1], min(path[k], path[k + 2]) + search.p1);
        costs[k] = (distances[k] + min(nearby, *lowest + search.p2) - *lowest) | (padding(search, team, k) & 255);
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
        EACH(n, AHEAD) if (n < ahead) {
            // A row of the census has margins, so that these loads can be unguarded, and shared between pixels.
            const int inside = min(n, remaining - 1), offset = (dx ? n : inside) * census_step;
            EACH(k, SHARE) distances[n][k] = popcount((uint)left[offset] ^ (right + offset)[k]);
            so_far[n] = pass.adds_to_sums && team.line < lines ? sums[inside * sums_step] : (uint2)(0);
            others[n] = pass.adds_other ? other[inside * sums_step] : (uint2)(0);
        }
        EACH(n, AHEAD) if (n < ahead) {
            advance(search, team, distances[n], path, &lowest);
            uint totals[SHARE];
            EACH(k, SHARE) totals[k] = path[k + 1];
            if (pass.adds_to_sums)
                EACH(k, SHARE) totals[k] = min(totals[k] + byte_of(so_far[n], k) + byte_of(others[n], k), 255u);
            if (team.line < lines && n < remaining)
                sums[n * sums_step] = (uint2)(packed(totals), packed(totals + 4));
        }
        left += ahead * census_step;
        right += ahead * census_step;
        sums += ahead * sums_step;
        other += ahead * sums_step;
    }
}

// Runs `call` with a `team` for which `in_warp` is a constant.
#define WITH_TEAM(search, call)                        \
    local uint shared[LARGEST_GROUP];                  \
    if (FITS_WARP(search)) {                           \
        const Team team = team_of(search, true, shared); \
        call;                                          \
    } else {                                           \
        const Team team = team_of(search, false, shared); \
        call;                                          \
    }

// Both horizontal paths run at once, because an image has too few rows to fill a large GPU.
kernel void across(global const Search *given, global const ushort *census, global uint2 *rightward,
                   global uint2 *leftward) {
    const Search search = *given;
    const bool back = get_group_id(1);
    const Pass pass = {census, back ? leftward : rightward, rightward, false, false};
    WITH_TEAM(search, back ? walk(search, team, pass, -1, 0) : walk(search, team, pass, 1, 0));
}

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
kernel void choose_sums(global const Search *given, global const uint4 *sums, global uint *matches) {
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

// Block matching

// Sobel's gradient, bounded by the cap and raised by it.
kernel void describe_gradient(global const Search *given, global const uchar *left, global const uchar *right,
                              global uchar *gradients) {
    const Search search = *given;
    const int column = get_global_id(0), y = get_global_id(1), image = get_global_id(2);
    global const uchar *pixels = image ? right : left;
    const int x = column + origin(search, image);
    int gradient = 0;
    for (int dy = -1; dy <= 1; dy++)
        gradient += (dy ? 1 : 2) * (pixel_at(search, pixels, x + 1, y + dy) - pixel_at(search, pixels, x - 1, y + dy));
    gradients[row_of(search, image, y) + column] = clamp(gradient + search.cap, 0, 2 * search.cap);
}

// Adds a row's differences, times `sign`, to a column's sums. The last of the sums is the texture.
INLINE void add_row(Search search, global const uchar *gradients, int column, int member, int y, int sign, int *sums) {
    const int own = gradients[row_of(search, 0, y) + column];
    global const uchar *others = gradients + row_of(search, 1, y) + column + member * SHARE;
    EACH(k, SHARE) sums[k] += sign * (int)abs(own - others[k]);
    sums[SHARE] += sign * (int)abs(own - search.cap);
}

// Sums the window's columns, with those that overhang the image. Two sums share each word of `columns`.
// Dimension 1 shares out segments of rows.
kernel void sum_columns(global const Search *given, global const uchar *gradients, global uint4 *columns,
                        global ushort *textures) {
    const Search search = *given;
    const Team team = team_of(search, false, 0);
    const int width = search.width + 2 * search.radius, top = get_global_id(1) * SEGMENT;
    if (team.line >= width)
        return;
    int sums[SHARE + 1] = {0};
    for (int y = top - search.radius; y < top + search.radius; y++)
        add_row(search, gradients, team.line, team.member, y, 1, sums);
    for (int y = top; y < min(top + SEGMENT, search.height); y++) {
        add_row(search, gradients, team.line, team.member, y + search.radius, 1, sums);
        const size_t pixel = (size_t)y * width + team.line;
        const uint4 even = (uint4)(sums[0], sums[2], sums[4], sums[6]), odd = (uint4)(sums[1], sums[3], sums[5], sums[7]);
        columns[pixel * team.size + team.member] = even + (odd << 16);
        if (team.member == 0)
            textures[pixel] = sums[SHARE];
        add_row(search, gradients, team.line, team.member, y - search.radius, -1, sums);
    }
}

// Writes the match that costs[1] to costs[SHARE] of all members give, if it is `wanted`.
INLINE void choose(Search search, Team team, uint *costs, bool textured, bool wanted, global uint *match) {
    borrow_neighbours(team, costs, 0);
    const uint start = team.member * SHARE;
    uint own_key = NO_MATCH;
    EACH(k, SHARE) own_key = min(own_key, costs[k + 1] * 65536 + k);
    const uint key = team_min(team, own_key + start), best = key >> 16, candidate = key & 0xFFFF;

    const uint own = candidate - start;
    uint rival = NO_MATCH, before = 0, after = 0;
    EACH(k, SHARE) {
        rival = k + 1 - own > 2 ? min(rival, costs[k + 1]) : rival;
        before = k == own ? costs[k] : before;
        after = k == own ? costs[k + 2] : after;
    }
    const bool ambiguous = search.uniqueness > 0 & team_min(team, rival) <= rival_limit(search, best);
    if (wanted && own < SHARE)
        *match = ambiguous || !textured ? NO_MATCH : refined(search, candidate, before, best, after);
}

INLINE void slide_along(Search search, Team team, global const uint4 *columns, global const ushort *textures,
                        global uint *matches) {
    const int y = min(team.line, search.height - 1), start = get_group_id(1) * SEGMENT, reach = 2 * search.radius;
    const size_t row = (size_t)y * (search.width + reach);
    columns += row * team.size + team.member;
    textures += row;
    uint4 sums = (uint4)(0);
    int texture = 0;
    for (int x = start; x < start + reach; x++) {
        sums += columns[x * team.size];
        texture += textures[x];
    }
    for (int x = start; x < min(start + SEGMENT, search.width); x++) {
        sums += columns[(x + reach) * team.size];
        texture += textures[x + reach];
        const uint pairs[SHARE / 2] = {sums.x, sums.y, sums.z, sums.w};
        uint costs[SHARE + 2];
        EACH(k, SHARE) costs[k + 1] = (pairs[k / 2] >> k % 2 * 16 | padding(search, team, k)) & 0xFFFF;
        const bool textured = texture >= search.texture;
        sums -= columns[x * team.size];
        texture -= textures[x];
        choose(search, team, costs, textured, team.line < search.height, matches + y * search.width + x);
    }
}

// Dimension 1 shares out segments of columns.
kernel void match_blocks(global const Search *given, global const uint4 *columns, global const ushort *textures,
                         global uint *matches) {
    const Search search = *given;
    WITH_TEAM(search, slide_along(search, team, columns, textures, matches));
}

// From matches to positions

// The right pixel that a match points at, or -1 if there is none.
INLINE int partner(Search search, uint match, int x) {
    const int column = x + search.first + (int)((match & UNKNOWN) + SUBPIXELS / 2) / SUBPIXELS;
    return match != NO_MATCH && column >= 0 && column < search.width ? column : -1;
}

// Each right pixel goes to the cheapest match that points at it. A match stands if its position is near that
// one's. A work-group takes a row.
kernel void check_left_right(global const Search *given, global const uint *matches, volatile global uint *claims,
                             global ushort *checked) {
    const Search search = *given;
    const int row = get_group_id(0) * search.width, item = get_local_id(0), items = get_local_size(0);
    for (int x = item; x < search.width; x += items) claims[row + x] = NO_MATCH;
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (int x = item; x < search.width; x += items) {
        const int column = partner(search, matches[row + x], x);
        if (column >= 0)
            atomic_min(claims + row + column, matches[row + x]);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (int x = item; x < search.width; x += items) {
        const int column = partner(search, matches[row + x], x), position = matches[row + x] & UNKNOWN;
        const bool stands = column >= 0 && (int)abs(position - (int)(claims[row + column] & UNKNOWN)) <= search.tolerance;
        checked[row + x] = stands ? position : UNKNOWN;
    }
}

kernel void median(global const Search *given, global const ushort *checked, global ushort *smoothed) {
    const int width = given->width, height = given->height, x = get_global_id(0), y = get_global_id(1);
    if (x >= width)
        return;
    uint square[3][3];
    EACH(row, 3) EACH(column, 3)
        square[row][column] = checked[clamp(y + row - 1, 0, height - 1) * width + clamp(x + column - 1, 0, width - 1)];
    smoothed[y * width + x] = median_of(square);
}
