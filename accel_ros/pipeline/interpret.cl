// The generic kernel: runs any step of any stage from a list of instructions (see interpreter.py).
// A work-item takes LANES units of one row. Many lanes spread the cost of decoding on a CPU.
#include "borders.h"

#define REGISTERS 96

enum {
    IMMEDIATE, X, Y, TAP, GATHER, STORE, ADD, SUB, MUL, SHR, AND, HIGH_PRODUCT, MIN, MAX, LESS, AT_MOST, SELECT,
    FLOAT, COPY, ADD_F, SUB_F, MUL_F, DIV_F, FMA_F, SQRT_F, MIN_F, MAX_F, LESS_F, AT_MOST_F
};
enum { UINT8, INT8, UINT16, INT16, WORD };

typedef struct {
    int op, result, a, b, c;  // the last four are registers, or for an immediate its bits in a
    int source, type, rows, pitch, pixel, border, sx, dx, sy, dy;
} Instruction;

#define EACH(statement) _Pragma("clang loop vectorize(assume_safety)") for (int l = 0; l < LANES; l++) statement
#define INTEGER(op, value) case op: EACH(r[l] = value;) break
#define REAL(op, value) INTEGER(op, as_int(value))
#define FA as_float(a[l])
#define FB as_float(b[l])
#define BY_TYPE(type, DO) switch (type) { \
    case UINT8: DO(uchar); break;         \
    case INT8: DO(char); break;           \
    case UINT16: DO(ushort); break;       \
    case INT16: DO(short); break;         \
    default: DO(int);                     \
}

kernel void interpret(global const void *program, int length, int units, global void *out,
                      global const void *in0, global const void *in1, global const void *in2, global const void *in3,
                      global const void *in4, global const void *in5, global const void *in6, global const void *in7) {
    const int x = get_global_id(0) * LANES, y = get_global_id(1);
    const int live = units - x < LANES ? units - x : LANES;
    if (live <= 0) return;
    int registers[REGISTERS][LANES];

    for (int n = 0; n < length; n++) {
        global const Instruction *i = (global const Instruction *)program + n;
        int *r = registers[i->result];
        const int *a = registers[i->op == IMMEDIATE ? 0 : i->a], *b = registers[i->b], *c = registers[i->c];
        switch (i->op) {
        case IMMEDIATE: {
            const int bits = i->a;
            EACH(r[l] = bits;)
            break;
        }
        case TAP:
        case GATHER: {
            const int s = i->source, stride = i->sx, first = stride * x + i->dx + (i->op == TAP ? b[0] : 0);
            global const void *in = s < 4 ? (s < 2 ? (s ? in1 : in0) : s == 2 ? in2 : in3)
                                          : (s < 6 ? (s == 4 ? in4 : in5) : s == 6 ? in6 : in7);
            const int row = bordered(i->border, i->sy * y + i->dy + a[0], i->rows), start = row * i->pitch;
            if (i->op == GATHER) {
#define READ_ANY(T) for (int l = 0; l < live; l++) r[l] = ((global const T *)in)[start + first + b[l]]
                BY_TYPE(i->type, READ_ANY)
            } else if (stride == 1 && row >= 0 && first >= 0 && first + LANES <= i->pitch) {
#define READ_RUN(T) { global const T *run = (global const T *)in + start + first; EACH(r[l] = run[l];) }
                BY_TYPE(i->type, READ_RUN)
            } else {
                for (int l = 0; l < live; l++) {
                    const int column = bordered_element(i->border, first + stride * l, i->pitch, i->pixel);
#define READ(T) r[l] = (row | column) < 0 ? 0 : ((global const T *)in)[start + column]
                    BY_TYPE(i->type, READ)
                }
            }
            break;
        }
        case STORE: {
            const int first = y * i->pitch + i->sx * x + i->dx, stride = i->sx;
#define WRITE(T) for (int l = 0; l < live; l++) ((global T *)out + first)[stride * l] = a[l]
            BY_TYPE(i->type, WRITE)
            break;
        }
        // Lanes past the row's end hold anything, so integers must wrap rather than overflow.
        INTEGER(X, x + l);
        INTEGER(Y, y);
        INTEGER(ADD, (uint)a[l] + b[l]);
        INTEGER(SUB, (uint)a[l] - b[l]);
        INTEGER(MUL, (uint)a[l] * b[l]);
        INTEGER(SHR, a[l] >> b[l]);
        INTEGER(AND, a[l] & b[l]);
        INTEGER(HIGH_PRODUCT, (uint)a[l] * b[l] >> 16);
        INTEGER(MIN, a[l] < b[l] ? a[l] : b[l]);
        INTEGER(MAX, a[l] > b[l] ? a[l] : b[l]);
        INTEGER(LESS, -(a[l] < b[l]));
        INTEGER(AT_MOST, -(a[l] <= b[l]));
        INTEGER(SELECT, (a[l] & b[l]) | (~a[l] & c[l]));
        INTEGER(COPY, a[l]);
        INTEGER(LESS_F, -(FA < FB));
        INTEGER(AT_MOST_F, -(FA <= FB));
        REAL(FLOAT, (float)a[l]);
        REAL(ADD_F, FA + FB);
        REAL(SUB_F, FA - FB);
        REAL(MUL_F, FA * FB);
        REAL(DIV_F, FA / FB);
        REAL(FMA_F, FMA(float, FA, FB, as_float(c[l])));
        REAL(SQRT_F, sqrt(FA));
        REAL(MIN_F, FA < FB ? FA : FB);
        REAL(MAX_F, FA > FB ? FA : FB);
        }
    }
}
