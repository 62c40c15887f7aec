// What comes before and after a model: its input's layout, and boxes, masks and classes from its outputs.

#pragma OPENCL FP_CONTRACT OFF

#define CELL 16 // pixels between the places of a grid
#define WHOLE_RUN ((1 << CELL) - 1)
#define SLIVER 0.001f // pixels: rounding can leave this much of a box that only touches an image

// A loop over this work-item's share of 0 to n. The shares are even and unbroken, however many items there are.
#define SHARE(n) (((n) + (int)get_global_size(0) - 1) / (int)get_global_size(0))
#define FIRST(n) ((int)get_global_id(0) * SHARE(n))
#define EACH(i, n) for (int i = FIRST(n), i##_end = min(i + SHARE(n), n); i < i##_end; i++)

#if defined(__clang__) && (defined(__FMA__) || defined(__aarch64__))
#define FMA __builtin_fmaf // PoCL does not inline its own
#else
#define FMA fma
#endif

enum { UINT8, FLOAT16, FLOAT32, INT8, INT32, INT64 };

// PoCL calls a function for each min and max. As with fmin and fmax, a NaN in `a` gives `b`.
static inline float lesser(float a, float b) { return a < b ? a : b; }
static inline float greater(float a, float b) { return a > b ? a : b; }

// ---- Types and layouts ----

static inline float number_at(global const uchar *numbers, int type, int i) {
    switch (type) {
    case FLOAT32: return ((global const float *)numbers)[i];
    case FLOAT16: return vload_half(i, (global const half *)numbers);
    case INT8: return (char)numbers[i];
    case INT32: return ((global const int *)numbers)[i];
    case INT64: return ((global const long *)numbers)[i];
    default: return numbers[i];
    }
}

kernel void to_floats(int count, global const uchar *restrict numbers, int type, global float *restrict floats) {
    EACH(i, count) floats[i] = number_at(numbers, type, i);
}

// `terms` has a gain for each channel, and then an offset for each.
kernel void rearrange(int pixels, global const uchar *restrict image, global const float *restrict terms,
                      global uchar *restrict result, int from, int to, int channels, int channels_last) {
    for (int c = 0; c < channels; c++) {
        EACH(i, pixels) {
            int at = i * channels + c, place = channels_last ? at : c * pixels + i;
            float value = from == UINT8 ? image[at] : ((global const float *)image)[at];
            value = FMA(value, terms[c], terms[channels + c]);
            if (to == FLOAT32)
                ((global float *)result)[place] = value;
            else if (to == FLOAT16)
                vstore_half(value, place, (global half *)result);
            else
                result[place] = (uchar)value;
        }
    }
}

// The usual case of `rearrange`, in a loop that a CPU's compiler vectorises.
kernel void colour_planes(int pixels, global const uchar *restrict image, global const float *restrict terms,
                          global float *restrict planes) {
    const float3 gain = vload3(0, terms), offset = vload3(1, terms);
    global float *first = planes, *second = first + pixels, *third = second + pixels;
    EACH(i, pixels) {
        global const uchar *pixel = image + 3 * (size_t)i;
        first[i] = FMA((float)pixel[0], gain.x, offset.x);
        second[i] = FMA((float)pixel[1], gain.y, offset.y);
        third[i] = FMA((float)pixel[2], gain.z, offset.z);
    }
}

// ---- Places ----

// Where a grid takes x and y, which count from the image's outer corner. Beyond the grid, its edge cells go on.
static inline float2 moved(global const float *grid, int2 size, float x, float y) {
    global const float2 *places = (global const float2 *)grid;
    x /= CELL;
    y /= CELL;
    int column = (int)lesser(greater(x, 0), size.x - 2), row = (int)lesser(greater(y, 0), size.y - 2);
    int corner = row * size.x + column;
    float2 a = places[corner], b = places[corner + 1], c = places[corner + size.x], d = places[corner + size.x + 1];
    float2 upper = a + (b - a) * (x - column), lower = c + (d - c) * (x - column);
    return upper + (lower - upper) * (y - row);
}

// In a table of several grids, each follows an image's width and height. A width of 0 ends the table.
static inline global const float *next_grid(global const float *entry, int2 grid_size) {
    return entry + 2 + 2 * grid_size.x * grid_size.y;
}

// ---- Detections ----

enum { AS_GIVEN, SIGMOID, SOFTMAX, OBJECTNESS, LABELLED };

typedef struct {
    float left, top, right, bottom, score;
    int label;
} Candidate;

typedef struct {
    float x, y, width, height, score;
    int label;
} Detection;

static inline int best_of(global const float *values, int stride, int count) {
    int best = 0;
    float highest = -INFINITY;
    for (int i = 0; i < count; i++) {
        float value = values[i * stride];
        best = value > highest ? i : best;
        highest = value > highest ? value : highest;
    }
    return best;
}

static inline float softmax_sum(global const float *logits, int count, float highest) {
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += exp(logits[i] - highest);
    return sum;
}

// One candidate from each row, or with SIGMOID one from each class of each row. A score of -inf marks one that fails.
// Each `_at` is the first value's index, the step to the next row's, and the step to the row's next value.
// `extras` holds the objectness or the label, for the scorings that have one.
kernel void decode(int count, global const float *boxes, int4 boxes_at, global const float *scores, int4 scores_at,
                   global const float *extras, int4 extras_at, int classes, int scoring, int are_corners,
                   float2 unit, float threshold, global float *candidates) {
    EACH(i, count) {
        int row = scoring == SIGMOID ? i / classes : i;
        global const float *values = scores + scores_at.x + row * scores_at.y;
        int label = scoring == SIGMOID ? i % classes : best_of(values, scores_at.z, classes);
        float score = values[label * scores_at.z];
        if (scoring == SIGMOID) {
            score = 1 / (1 + exp(-score));
        } else if (scoring == SOFTMAX) { // one more logit says that there is no object
            score = 1 / softmax_sum(values, classes + 1, score);
        } else if (scoring == OBJECTNESS) {
            score *= extras[extras_at.x + row * extras_at.y];
        } else if (scoring == LABELLED) {
            label = convert_int_sat(extras[extras_at.x + row * extras_at.y]);
        }
        global Candidate *candidate = (global Candidate *)candidates + i;
        candidate->score = -INFINITY;
        if (!(score > threshold) || label < 0)
            continue;
        global const float *box = boxes + boxes_at.x + row * boxes_at.y;
        float2 first = (float2)(box[0], box[boxes_at.z]) * unit;
        float2 second = (float2)(box[2 * boxes_at.z], box[3 * boxes_at.z]) * unit;
        float2 low = are_corners ? first : first - second / 2, high = are_corners ? second : first + second / 2;
        if (!(high.x > low.x && high.y > low.y && isfinite((high.x - low.x) * (high.y - low.y))))
            continue;
        Candidate passed = {low.x, low.y, high.x, high.y, score, label};
        *candidate = passed;
    }
}

static inline bool suppresses(Candidate a, Candidate b, float iou) {
    float width = lesser(a.right, b.right) - greater(a.left, b.left);
    float height = lesser(a.bottom, b.bottom) - greater(a.top, b.top);
    float common = greater(width, 0) * greater(height, 0);
    float areas = (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top);
    return (a.label == b.label) & (common > iou * (areas - common)); // with no branch to mispredict
}

// Moves a box's nine points into an image, and gives the left, top, right and bottom of what is left.
static inline float4 cut(float2 *points, float width, float height) {
    float4 box = (float4)(width, height, 0, 0);
    for (int i = 0; i < 9; i++) {
        float x = lesser(greater(points[i].x, 0), width), y = lesser(greater(points[i].y, 0), height);
        points[i] = (float2)(x, y);
        box = (float4)(lesser(x, box.x), lesser(y, box.y), greater(x, box.z), greater(y, box.w));
    }
    return box;
}

static inline bool is_empty(float4 box) { return box.z - box.x < SLIVER || box.w - box.y < SLIVER; }

// The box around the candidate's corners and the middles of its sides, in the input. It is cut to each image on the
// way back, since the model saw nothing beyond any of them. It has no width if it lies wholly in padding.
static inline Detection placed(Candidate candidate, global const float *way_back, float2 input_size) {
    const Detection none = {0};
    float2 points[9];
    for (int i = 0; i < 9; i++)
        points[i] = (float2)(candidate.left + (candidate.right - candidate.left) * 0.5f * (i % 3),
                             candidate.top + (candidate.bottom - candidate.top) * 0.5f * (i / 3));
    while (way_back[0] > 0) {
        if (is_empty(cut(points, way_back[0], way_back[1])))
            return none;
        int2 grid_size = ((int2)((int)way_back[0], (int)way_back[1]) + CELL - 1) / CELL + 1;
        for (int i = 0; i < 9; i++)
            points[i] = moved(way_back + 2, grid_size, points[i].x, points[i].y) + 0.5f;
        way_back = next_grid(way_back, grid_size);
    }
    float4 box = cut(points, input_size.x, input_size.y);
    if (is_empty(box))
        return none;
    Detection detection = {(box.x + box.z) / 2, (box.y + box.w) / 2, box.z - box.x, box.w - box.y,
                           candidate.score, candidate.label};
    return detection;
}

static inline bool outranks(global const Candidate *candidates, int a, int b) {
    if (a < 0 || b < 0)
        return a > b;
    return candidates[a].score > candidates[b].score || (candidates[a].score == candidates[b].score && a < b);
}

// Greedy suppression by one work-group, with no sort. Each round takes the best that is left, and drops those that
// it suppresses, so there are at most `limit` passes over a list that only shrinks. An `iou` of 1 suppresses none.
// Each work-item keeps its own candidates' numbers in `live`, at every `items`th place.
kernel void suppress(int count, global const float *decoded, global int *live, local int *bests, float iou,
                     int limit, global const float *way_back, float2 input_size, global uchar *detections,
                     global int *found) {
    global const Candidate *candidates = (global const Candidate *)decoded;
    const int item = get_local_id(0), items = get_local_size(0);
    int end = item, written = 0, winner = -1;
    for (int i = item; i < count; i += items) {
        if (candidates[i].score > -INFINITY) {
            live[end] = i;
            end += items;
        }
    }
    for (int round = 0; round < limit; round++) {
        const Candidate last = candidates[max(winner, 0)];
        int best = -1, kept = item;
        float highest = -INFINITY;
        for (int at = item; at < end; at += items) {
            int i = live[at];
            const Candidate candidate = candidates[i];
            if (i == winner || (winner >= 0 && iou < 1 && suppresses(last, candidate, iou)))
                continue;
            live[kept] = i;
            kept += items;
            if (candidate.score > highest) {
                highest = candidate.score;
                best = i;
            }
        }
        end = kept;
        bests[item] = best;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int reach = items / 2; reach > 0; reach /= 2) {
            if (item < reach && outranks(candidates, bests[item + reach], bests[item]))
                bests[item] = bests[item + reach];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        winner = bests[0];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (winner < 0)
            break;
        if (item == 0) {
            Detection detection = placed(candidates[winner], way_back, input_size);
            if (detection.width > 0)
                ((global Detection *)detections)[written++] = detection;
        }
    }
    if (item == 0)
        *found = written;
}

// ---- Classes ----

typedef struct {
    float score;
    int label;
} Class;

// The `top` best classes, the best first. A NaN counts as the lowest score.
kernel void classify(int classes, global const float *values, int scoring, int top, global uchar *result) {
    global Class *ranked = (global Class *)result;
    int filled = 0;
    for (int label = 0; label < classes; label++) {
        Class entry = {fmax(values[label], -INFINITY), label};
        int at = filled;
        for (; at > 0 && entry.score > ranked[at - 1].score; at--)
            if (at < top)
                ranked[at] = ranked[at - 1];
        if (at < top)
            ranked[at] = entry;
        filled = min(filled + 1, top);
    }
    float highest = ranked[0].score, sum = softmax_sum(values, scoring == SOFTMAX ? classes : 0, highest);
    for (int i = 0; i < top; i++) {
        if (scoring == SOFTMAX)
            ranked[i].score = exp(ranked[i].score - highest) / sum;
        else if (scoring == SIGMOID)
            ranked[i].score = 1 / (1 + exp(-ranked[i].score));
    }
}

// The class of each of a segmenter's own pixels. `steps` lead to the next pixel and to the next class.
// One class is compared with `threshold`, and no classes means that the values are labels already.
kernel void label_pixels(int pixels, global const float *logits, int2 steps, int classes, float threshold,
                         global int *labels) {
    EACH(i, pixels) {
        global const float *values = logits + i * steps.x;
        if (classes > 1)
            labels[i] = best_of(values, steps.y, classes);
        else
            labels[i] = classes ? *values > threshold : convert_ushort_sat(*values);
    }
}

// The class at a place among the logits, as if they had been enlarged linearly first.
static inline int label_at(float x, float y, global const int *labels, global const float *logits, int2 size,
                           int2 steps, int classes, float threshold) {
    x = greater(x, 0);
    y = greater(y, 0);
    int column = (int)x, row = (int)y;
    int a = row * size.x + column, b = a + (column + 1 < size.x);
    int below = row + 1 < size.y ? size.x : 0, c = a + below, d = b + below;
    int best = labels[a];
    if (best == labels[b] && best == labels[c] && best == labels[d]) // then it wins every blend of the four
        return best;
    float across = x - column, down = y - row;
    if (classes == 0)
        return labels[(across < 0.5f ? a : b) + (down < 0.5f ? 0 : below)];
    float highest = -INFINITY;
    for (int label = 0; label < classes; label++) {
        global const float *values = logits + label * steps.y;
        float upper = values[a * steps.x] * (1 - across) + values[b * steps.x] * across;
        float lower = values[c * steps.x] * (1 - across) + values[d * steps.x] * across;
        float value = upper * (1 - down) + lower * down;
        best = value > highest ? label : best;
        highest = value > highest ? value : highest;
    }
    return classes == 1 ? highest > threshold : best;
}

static inline bool is_inside(float2 place, int2 size) {
    return place.x >= -0.5f && place.y >= -0.5f && place.x < size.x - 0.5f && place.y < size.y - 0.5f;
}

// The label that all the logits around the line from `a` to `b` have, or -1. Most of an image is settled so.
static inline int common_label(float2 a, float2 b, global const int *labels, int2 size) {
    if (!is_inside(a, size) || !is_inside(b, size))
        return -1;
    int left = (int)lesser(a.x, b.x), right = (int)lesser(greater(a.x, b.x) + 1, size.x - 1);
    int top = (int)lesser(a.y, b.y), bottom = (int)lesser(greater(a.y, b.y) + 1, size.y - 1);
    int label = labels[top * size.x + left];
    for (int row = top; row <= bottom; row++)
        for (int column = left; column <= right; column++)
            if (labels[row * size.x + column] != label)
                return -1;
    return label;
}

// A bit for each pixel of a run that lies in all the images between the input and the model's. The grids in
// `windows` lead from the input to those images.
static inline int seen_pixels(global const float *windows, int2 grid_size, int left, int y) {
    int seen = WHOLE_RUN;
    for (; windows[0] > 0; windows = next_grid(windows, grid_size)) {
        int2 size = (int2)((int)windows[0], (int)windows[1]);
        float2 first = moved(windows + 2, grid_size, left, y + 0.5f);
        float2 last = moved(windows + 2, grid_size, left + CELL, y + 0.5f), stride = (last - first) / CELL;
        if (is_inside(first, size) && is_inside(last, size))
            continue;
        for (int x = 0; x < CELL; x++)
            if (!is_inside(first + stride * (x + 0.5f), size))
                seen &= ~(1 << x);
    }
    return seen;
}

// The class image, in runs of one cell's width. The grid leads from it to the logits. What the model did not see is 0.
kernel void place_labels(int runs, global const int *labels, global const float *logits, int2 size, int2 steps,
                         int classes, float threshold, global const float *grid, global const float *windows,
                         int2 grid_size, int width, int is_wide, global uchar *image) {
    EACH(run, runs) {
        int y = run / (grid_size.x - 1), left = run % (grid_size.x - 1) * CELL;
        float2 first = moved(grid, grid_size, left, y + 0.5f);
        float2 last = moved(grid, grid_size, left + CELL, y + 0.5f), stride = (last - first) / CELL;
        int seen = seen_pixels(windows, grid_size, left, y);
        int common = seen == WHOLE_RUN ? common_label(first, last, labels, size) : -1;
        if (common >= 0 && left + CELL <= width) {
            if (is_wide)
                for (int x = 0; x < CELL; x++)
                    ((global ushort *)image)[y * width + left + x] = common;
            else
                for (int x = 0; x < CELL; x++)
                    image[y * width + left + x] = common;
            continue;
        }
        for (int x = left; x < left + CELL && x < width; x++) {
            float2 place = first + stride * (x - left + 0.5f);
            int label = 0;
            if ((seen >> (x - left) & 1) && is_inside(place, size))
                label = label_at(place.x, place.y, labels, logits, size, steps, classes, threshold);
            if (is_wide)
                ((global ushort *)image)[y * width + x] = label;
            else
                image[y * width + x] = label;
        }
    }
}
