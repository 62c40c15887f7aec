// One step of Newton's method in a trust region.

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

// A rotation counts as the distance that it moves a typical matched point, so that one length serves both.
INLINE float radians_per_metre(const float *fit) { return rsqrt(fit[LEVER] / fit[SCORE]); }

INLINE void in_metres(const float *sums, float per_metre, float *gradient, float *hessian) {
    UNROLL for (int i = 0, next = 0; i < 6; i++) {
        gradient[i] = sums[GRADIENT + i] * (i < 3 ? 1 : per_metre);
        UNROLL for (int j = i; j < 6; j++, next++)
            hessian[next] = sums[HESSIAN + next] * (i < 3 ? 1 : per_metre) * (j < 3 ? 1 : per_metre);
    }
}

// The least damped step within `radius`, and its length.
INLINE float trusted_step(const float *fit, float radius, float *step) {
    float per_metre = radians_per_metre(fit), gradient[6], hessian[21];
    in_metres(fit, per_metre, gradient, hessian);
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

// Rotates by Cayley's formula, which equals the exponential to second order and needs no trigonometry.
INLINE void move(const float *from, const float *step, float *to) {
    float3 rotation = (float3)(step[3], step[4], step[5]);
    float scale = 1 / (1 + dot(rotation, rotation) / 4);
    UNROLL for (int i = 0; i < 3; i++) {
        float3 axis = (float3)(from[i], from[4 + i], from[8 + i]), swing = cross(rotation, axis);
        axis += scale * (swing + cross(rotation, swing) / 2);
        to[i] = axis.x, to[4 + i] = axis.y, to[8 + i] = axis.z;
        to[4 * i + 3] = from[4 * i + 3] + step[i];
    }
}
