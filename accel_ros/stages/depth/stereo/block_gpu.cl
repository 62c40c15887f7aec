// Block matching for GPUs: absolute differences of the horizontal gradient, summed over a window.
//
// One kernel slides the sums of the window's columns down. The next slides the window's own sums along.

#include "gpu.h"

#define SEGMENT 64  // pixels that a team slides over; gpu.py has this too

// Sobel's gradient, bounded by the cap and raised by it.
kernel void describe(global const Search *given, global const uchar *left, global const uchar *right,
                              global uchar *gradients) {
    const Search search = *given;
    const int column = get_global_id(0), y = get_global_id(1), image = get_global_id(2);
    global const uchar *pixels = image ? right : left;
    const int x = column + origin(search, image);
    int gradient = 0;
    for (int dy = -1; dy <= 1; dy++)
        gradient += (dy ? 1 : 2) *
                    (pixel_at(search, pixels, x + 1, y + dy) - pixel_at(search, pixels, x - 1, y + dy));
    gradients[row_of(search, image, y) + column] = clamp(gradient + search.cap, 0, 2 * search.cap);
}

// Adds a row's differences, times `sign`, to a column's sums. The last of the sums is the texture.
INLINE void add_row(Search search, global const uchar *gradients, int column, int member, int y, int sign,
                    int *sums) {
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
        const uint4 even = (uint4)(sums[0], sums[2], sums[4], sums[6]);
        const uint4 odd = (uint4)(sums[1], sums[3], sums[5], sums[7]);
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
    const int y = min(team.line, search.height - 1), start = get_group_id(1) * SEGMENT;
    const int reach = 2 * search.radius;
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
kernel void match_blocks(global const Search *given, global const uint4 *columns,
                         global const ushort *textures, global uint *matches) {
    const Search search = *given;
    WITH_TEAM(search, slide_along(search, team, columns, textures, matches));
}
