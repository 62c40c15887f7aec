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
    global const uint2 *first, *second;  // sums of other paths to add to this one's: a byte for each candidate
    int addends;                         // how many of those two there are
    global uint2 *sums;                  // where the total goes, unless this path is the last,
    global uint *matches;                // in which case the match goes here
    bool is_last;
} Pass;

INLINE uint byte_of(uint2 bytes, int k) { return (k < 4 ? bytes.x : bytes.y) >> k % 4 * 8 & 255; }
INLINE uint packed(const uint *bytes) { return bytes[0] + bytes[1] * 0x100 + bytes[2] * 0x10000 + bytes[3] * 0x1000000; }

// Walks this team's line in the direction (dx, dy).
INLINE void walk(Search search, Team team, Pass pass, int dx, int dy) {
    const int lines = dx ? search.height : search.width, steps = dx ? search.width : search.height;
    const int line = min(team.line, lines - 1), start = dx + dy > 0 ? 0 : steps - 1;
    const int ahead = team.in_warp ? AHEAD : 1;
    uint path[SHARE + 2] = {0}, lowest = 0;

    for (int taken = 0; taken < steps; taken += ahead) {
        const int x = dx ? start + dx * taken : line, y = dx ? line : start + dy * taken;
        uint distances[AHEAD][SHARE];
        uint2 first[AHEAD], second[AHEAD];
        EACH(n, AHEAD) if (n < ahead) {
            const int column = search.margin + x + n * dx;
            const uint own = pass.census[row_of(search, 0, y + n * dy) + column];
            global const ushort *others = pass.census + row_of(search, 1, y + n * dy) + column + team.member * SHARE;
            EACH(k, SHARE) distances[n][k] = popcount(own ^ others[k]);
            const int pixel = y * search.width + x + min(n, steps - 1 - taken) * (dy * search.width + dx);
            if (pass.addends > 0)
                first[n] = pass.first[(size_t)pixel * team.size + team.member];
            if (pass.addends > 1)
                second[n] = pass.second[(size_t)pixel * team.size + team.member];
        }
        EACH(n, AHEAD) if (n < ahead) {
            uint sums[SHARE + 2];
            borrow_neighbours(team, path, 255);
            EACH(k, SHARE) {
                const uint nearby = min(path[k + 1], min(path[k], path[k + 2]) + search.p1);
                sums[k + 1] = (distances[n][k] + min(nearby, lowest + search.p2) - lowest) | (padding(search, team, k) & 255);
            }
            uint own_lowest = 255;
            EACH(k, SHARE) {
                path[k + 1] = sums[k + 1];
                own_lowest = min(own_lowest, path[k + 1]);
                if (pass.addends > 0)
                    sums[k + 1] = min(sums[k + 1] + byte_of(first[n], k) + (pass.addends > 1 ? byte_of(second[n], k) : 0), 255u);
            }
            lowest = team_min(team, own_lowest);

            const bool wanted = team.line < lines && taken + n < steps;
            const int pixel = (y + n * dy) * search.width + x + n * dx;
            if (pass.is_last)
                choose(search, team, sums, true, wanted, pass.matches + pixel);
            else if (wanted)
                pass.sums[(size_t)pixel * team.size + team.member] = (uint2)(packed(sums + 1), packed(sums + 5));
        }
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
    const Pass pass = {census, 0, 0, 0, back ? leftward : rightward, 0, false};
    WITH_TEAM(search, back ? walk(search, team, pass, -1, 0) : walk(search, team, pass, 1, 0));
}

kernel void down(global const Search *given, global const ushort *census, global uint2 *sums,
                 global const uint2 *leftward) {
    const Search search = *given;
    const Pass pass = {census, sums, leftward, 2, sums, 0, false};
    WITH_TEAM(search, walk(search, team, pass, 0, 1));
}

kernel void up(global const Search *given, global const ushort *census, global const uint2 *sums,
               global uint *matches) {
    const Search search = *given;
    const Pass pass = {census, sums, 0, 1, 0, matches, true};
    WITH_TEAM(search, walk(search, team, pass, 0, -1));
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
