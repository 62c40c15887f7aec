// Sums up the evidence of the last pass (see `add_evidence`) in the numbers that validator.py reads.

// Each direction starts with this share of the points against it, and with this much of those off the map.
#define DOUBT 0.002f
#define DOUBT_OFF_MAP 0.05f
#define AMPLE_SUPPORT 0.016f // more is not measured
#define UNKNOWN 1e6f         // a variance

// The largest s for which HELD - s MET is positive definite: the share that is held, in the worst direction.
INLINE float held_share(const float *sums) {
    float doubt = DOUBT * sums[POINTS] + DOUBT_OFF_MAP * (sums[POINTS] - sums[COVERED]), share = 0;
    const float *held = sums + HELD, *met = sums + MET;
    for (float step = 0.5f; step > 1e-4f; step /= 2) {
        float s = share + step;
        float xx = held[0] - s * (met[0] + doubt), xy = held[1] - s * met[1], xz = held[2] - s * met[2];
        float yy = held[6] - s * (met[3] + doubt), yz = held[7] - s * met[4];
        float zz = held[11] - s * (met[5] + doubt);
        float minor = xx * yy - xy * xy, mixed = xx * yz - xy * xz;
        if (xx > 0 && minor > 0 && minor * (xx * zz - xz * xz) > mixed * mixed)
            share = s;
    }
    return share;
}

// The share of the points that resist the freest motion: the least eigenvalue of HELD.
INLINE float support(const float *sums, float per_metre) {
    float unused[6], held[21], share = 0;
    in_metres(sums, per_metre, unused, held);
    for (float step = AMPLE_SUPPORT / 2; step > 1e-4f; step /= 2)
        if (newton_step(held, unused, -(share + step) * sums[POINTS], unused))
            share += step;
    return share;
}

INLINE void rate_result(Rating *rating, const float *sums, const float *fit) {
    float points = fmax(sums[POINTS], 1);
    rating->overlap = sums[COVERED] / points;
    rating->support = support(sums, radians_per_metre(fit));
    rating->score = held_share(sums);
    rating->density = sums[SCORE] / points;
    rating->nearest_density = sums[NEAREST] / fmax(sums[COVERED], 1);
    UNROLL for (int i = 0; i < 6; i++) {
        float axis[6], column[6];
        UNROLL for (int j = 0; j < 6; j++) axis[j] = i == j ? -1 : 0;
        bool known = newton_step(fit + HESSIAN, axis, 1 / UNKNOWN, column);
        UNROLL for (int j = 0; j < 6; j++)
            rating->inverse_hessian[i][j] = known ? column[j] : -UNKNOWN * axis[j];
    }
}
