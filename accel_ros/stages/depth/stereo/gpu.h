// What the GPU's two matchers share.
//
// A team of work-items walks along one row or column. Each member holds SHARE of a pixel's candidates in
// registers. On NVIDIA a team within a warp trades them by shuffles, and elsewhere through local memory.

#include "search.h"
typedef uint positions;
#include "median.h"

#define SHARE 8  // gpu.py has this too
#define LARGEST_GROUP 512

typedef struct {
    int size, member;
    int line;      // the team's number
    bool in_warp;  // a constant wherever it is read
    local uint *shared;
} Team;

INLINE Team team_of(Search search, bool in_warp, local uint *shared) {
    const int size = search.depth / SHARE, item = get_global_id(0);
    const Team team = {size, item & (size - 1), item / size, in_warp, shared};
    return team;
}

#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
#define FITS_WARP(search) (search.depth <= 32 * SHARE)
#define SHUFFLE(mode, value, lanes, bound) \
    __asm__ volatile("shfl.sync." mode ".b32 %0, %0, %1, " bound ", -1;" : "+r"(value) : "r"(lanes))
#else
#define FITS_WARP(search) false
#define SHUFFLE(mode, value, lanes, bound)
#endif

// Runs `call` with a `team` for which `in_warp` is a constant.
#define WITH_TEAM(search, call) \
    local uint shared[LARGEST_GROUP]; \
    if (FITS_WARP(search)) { \
        const Team team = team_of(search, true, shared); \
        call; \
    } else { \
        const Team team = team_of(search, false, shared); \
        call; \
    }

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
INLINE uint padding(Search search, Team team, int own) {
    return team.member * SHARE + own < search.count ? 0 : ~0u;
}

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

// The right pixel that a match points at, or -1 if there is none.
INLINE int partner(Search search, uint match, int x) {
    const int column = x + search.first + (int)((match & UNKNOWN) + SUBPIXELS / 2) / SUBPIXELS;
    return match != NO_MATCH && column >= 0 && column < search.width ? column : -1;
}

// Each right pixel goes to the cheapest match that points at it. A match stands if its position is near that
// one's. A work-group takes a row.
kernel void check_left_right(global const Search *given, global const uint *matches,
                             volatile global uint *claims, global ushort *checked) {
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
        const bool stands =
            column >= 0 && (int)abs(position - (int)(claims[row + column] & UNKNOWN)) <= search.tolerance;
        checked[row + x] = stands ? position : UNKNOWN;
    }
}

kernel void median(global const Search *given, global const ushort *checked, global ushort *smoothed) {
    const int width = given->width, height = given->height, x = get_global_id(0), y = get_global_id(1);
    if (x >= width)
        return;
    uint square[3][3];
    EACH(row, 3)
        EACH(column, 3)
            square[row][column] =
                checked[clamp(y + row - 1, 0, height - 1) * width + clamp(x + column - 1, 0, width - 1)];
    smoothed[y * width + x] = median_of(square);
}
