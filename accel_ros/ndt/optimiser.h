// Newton's method in a trust region, over stages from coarse to fine. search.py mirrors the structures.

// What a pass over the scan adds up. The gradient and the Hessian (its upper triangle, by rows) are those
// of minus the score, for a shift and then a turn about the scan's pivot, both along the map's axes.
enum { SCORE, GRADIENT, HESSIAN = GRADIENT + 6, LEVER = HESSIAN + 21, POINTS, NEAREST, COVERED, SUMS };
// The last stage only rates the result. It has these in place of the derivatives: see `add_evidence`.
enum { MET = GRADIENT, HELD = HESSIAN };

typedef struct {
    float cell;         // m
    float max_step;     // m
    float epsilon;      // m; a shorter step ends the stage
    int level;          // a cell is 1 << level voxels of the finest level wide
    int neighbours;     // AROUND marks the rating stage
    int max_points;     // a larger scan is sampled
    int last_iteration; // counted over all stages
    float tolerance;    // m; how far from a surface a point still lies on it
} Stage;

enum { NEW, RUNNING, DONE }; // a NEW state has had no pass yet

typedef struct {
    float pose[12];     // 3 x 4, where the next pass looks; from the anchor cell's corner
    float best[12];     // the best pose of this stage
    float fit[SUMS];    // the sums at the best pose
    float rating[SUMS]; // the sums of the last stage
    float step[6];      // from `best` to `pose`
    float radius;       // of the trust region; 0 until the stage's first pass
    float moved;        // the length of the last step
    int anchor[3];      // in cells of the finest level
    int stage;
    int iterations;
    int phase;
} State;

// Solves (H + damping I) step = -g by an LDL' factorisation. False unless that matrix is positive definite.
INLINE bool newton_step(const float *hessian, const float *gradient, float damping, float *step) {
    float upper[6][6], inverse[6];
    bool definite = true;
    UNROLL for (int i = 0, next = 0; i < 6; i++) {
        step[i] = -gradient[i];
        UNROLL for (int j = i; j < 6; j++) upper[i][j] = hessian[next++] + (i == j ? damping : 0);
    }
    UNROLL for (int k = 0; k < 6; k++) {
        definite &= upper[k][k] > 0;
        inverse[k] = 1 / upper[k][k];
        UNROLL for (int i = k + 1; i < 6; i++) {
            float factor = upper[k][i] * inverse[k];
            step[i] -= factor * step[k];
            UNROLL for (int j = i; j < 6; j++) upper[i][j] -= factor * upper[k][j];
        }
    }
    UNROLL for (int i = 5; i >= 0; i--) {
        UNROLL for (int j = i + 1; j < 6; j++) step[i] -= upper[i][j] * step[j];
        step[i] *= inverse[i];
    }
    return definite;
}

INLINE float length_of(const float *v) {
    return sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + v[3] * v[3] + v[4] * v[4] + v[5] * v[5]);
}

// The least damped step within `radius`, and its length. A turn counts as the distance that it moves a
// typical matched point, so that one radius and one epsilon serve metres and radians.
INLINE float trusted_step(const float *fit, float radius, float *step) {
    float per_metre = rsqrt(fit[LEVER] / fit[SCORE]), gradient[6], hessian[21];
    UNROLL for (int i = 0, next = 0; i < 6; i++) {
        gradient[i] = fit[GRADIENT + i] * (i < 3 ? 1 : per_metre);
        UNROLL for (int j = i; j < 6; j++, next++)
            hessian[next] = fit[HESSIAN + next] * (i < 3 ? 1 : per_metre) * (j < 3 ? 1 : per_metre);
    }
    float least = length_of(gradient) / radius / 8;
    for (float damping = 0; least > 0 && damping < 1e6f * least; damping = fmax(2 * damping, least)) {
        bool definite = newton_step(hessian, gradient, damping, step);
        float moved = length_of(step);
        if (definite && moved <= radius) {
            UNROLL for (int i = 3; i < 6; i++) step[i] *= per_metre;
            return moved;
        }
    }
    UNROLL for (int i = 0; i < 6; i++) step[i] = 0; // nothing pulls on the scan
    return 0;
}

// Turns by Cayley's formula, which equals the exponential to second order and needs no trigonometry.
INLINE void move(const float *from, const float *step, float *to) {
    float3 turn = (float3)(step[3], step[4], step[5]);
    float scale = 1 / (1 + dot(turn, turn) / 4);
    UNROLL for (int i = 0; i < 3; i++) {
        float3 axis = (float3)(from[i], from[4 + i], from[8 + i]), swing = cross(turn, axis);
        axis += scale * (swing + cross(turn, swing) / 2);
        to[i] = axis.x, to[4 + i] = axis.y, to[8 + i] = axis.z;
        to[4 * i + 3] = from[4 * i + 3] + step[i];
    }
}

// The score jumps where a point changes cell, and a wall that lies on a boundary takes all its points across
// at once. The gradient barely notices, so a short step is judged by the slopes at its two ends.
INLINE bool improved(const State *state, const float *sums, Stage stage) {
    float slope = 0;
    UNROLL for (int i = 0; i < 6; i++) slope += state->step[i] * (state->fit[GRADIENT + i] + sums[GRADIENT + i]);
    return state->moved < stage.cell / 5 ? slope < 0 : sums[SCORE] > state->fit[SCORE];
}

// Takes in the sums of the pass at `state->pose`, and chooses the next pose and stage.
INLINE void advance(State *state, const float *sums, constant Stage *stages) {
    if (state->phase == NEW) {
        state->phase = RUNNING;
        return;
    }
    Stage stage = stages[state->stage];
    if (stage.neighbours == AROUND) {
        UNROLL for (int i = 0; i < SUMS; i++) state->rating[i] = sums[i];
        state->phase = DONE;
        return;
    }
    if (state->radius == 0 || improved(state, sums, stage)) {
        UNROLL for (int i = 0; i < SUMS; i++) state->fit[i] = sums[i];
        UNROLL for (int i = 0; i < 12; i++) state->best[i] = state->pose[i];
        state->radius = state->radius == 0 ? stage.max_step : fmin(2 * state->radius, stage.max_step);
    } else {
        state->radius = state->moved / 3;
    }
    state->moved = trusted_step(state->fit, state->radius, state->step);
    move(state->best, state->step, state->pose);
    if (++state->iterations >= stage.last_iteration || state->moved < stage.epsilon) {
        state->stage++;
        state->radius = 0;
    }
}
