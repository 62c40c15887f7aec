// Steers a search through its stages, from coarse to fine.

#include "state.h"
#include "newton.h"
#include "rating.h"

// The score jumps where a point changes cell, and a wall that lies on a boundary takes all its points across
// at once. The gradient barely notices, so a short step is judged by the slopes at its two ends.
INLINE bool improved(const State *state, const float *sums, Stage stage) {
    float slope = 0;
    UNROLL for (int i = 0; i < 6; i++)
        slope += state->step[i] * (state->fit[GRADIENT + i] + sums[GRADIENT + i]);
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
        rate_result(&state->rating, sums, state->fit);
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
