/* The scalar operations. C, LLVM and CUDA each leave different cases open, so every one is settled here:
 *
 *   - Integers wrap. `div` and `rem` truncate; by zero both give 0, and MIN / -1 wraps. Float `rem` is fmod.
 *   - `floordiv` and `mod` are for indices and round down. By a divisor below 1 they give some number.
 *   - `min` and `max` give NaN if either operand is, and either zero of two. Comparisons with NaN are false.
 *   - Shifts are by an unsigned amount of the same type; from the width up, all bits are shifted out.
 *     `shr` keeps the sign of a signed type. `round` takes ties to even.
 *   - Casts from float to integer truncate and saturate, and NaN gives 0. Between integers they wrap. To bool
 *     they test for non-zero. To a float they round to nearest even; what is too large becomes infinity, in a
 *     format without one NaN, and in a format without either the largest number.
 *   - `fma` rounds once where the target can, else twice. Other float functions are within a few ulp.
 *   - `select` evaluates both sides. `guard` is a select that evaluates only the side it takes, so the other
 *     may load out of range. */
#ifndef NNC_IR_SCALAR_H
#define NNC_IR_SCALAR_H

#include "ir/dtype.h"

enum {
    ON_BOOL = 1 << KIND_BOOL,
    ON_INTEGER = 1 << KIND_SIGNED | 1 << KIND_UNSIGNED,
    ON_FLOAT = 1 << KIND_FLOAT,
    ON_NUMBER = ON_INTEGER | ON_FLOAT,
    ON_BITS = ON_BOOL | ON_INTEGER,
    ON_ANY = ON_BOOL | ON_NUMBER,
};

/* Enumerator, name, operands, the kinds of type it takes, and a rough cost in additions. */
#define SCALAR_OPS(X)                                                                                        \
    X(CONSTANT, constant, 0, ON_ANY, 0)                                                                      \
    X(SYMBOL, symbol, 0, ON_INTEGER, 0)                                                                      \
    X(VARIABLE, variable, 0, ON_INTEGER, 0)                                                                  \
    X(ACC, acc, 0, ON_ANY, 0)                                                                                \
    X(LOAD, load, 0, ON_ANY, 1)                                                                              \
    X(LOCAL, local, 0, ON_ANY, 0)                                                                            \
    X(READ, read, 1, ON_ANY, 1)                                                                              \
    X(CAST, cast, 1, ON_ANY, 1)                                                                              \
    X(BITCAST, bitcast, 1, ON_NUMBER, 0)                                                                     \
    X(SELECT, select, 3, ON_ANY, 1)                                                                          \
    X(GUARD, guard, 3, ON_ANY, 1)                                                                            \
    X(EQ, eq, 2, ON_ANY, 1)                                                                                  \
    X(LT, lt, 2, ON_NUMBER, 1)                                                                               \
    X(LE, le, 2, ON_NUMBER, 1)                                                                               \
    X(ADD, add, 2, ON_NUMBER, 1)                                                                             \
    X(SUB, sub, 2, ON_NUMBER, 1)                                                                             \
    X(MUL, mul, 2, ON_NUMBER, 1)                                                                             \
    X(DIV, div, 2, ON_NUMBER, 6)                                                                             \
    X(REM, rem, 2, ON_NUMBER, 40)                                                                            \
    X(FLOORDIV, floordiv, 2, ON_INTEGER, 6)                                                                  \
    X(MOD, mod, 2, ON_INTEGER, 6)                                                                            \
    X(MIN, min, 2, ON_ANY, 1)                                                                                \
    X(MAX, max, 2, ON_ANY, 1)                                                                                \
    X(NEG, neg, 1, ON_NUMBER, 1)                                                                             \
    X(ABS, abs, 1, ON_NUMBER, 1)                                                                             \
    X(AND, and, 2, ON_BITS, 1)                                                                               \
    X(OR, or, 2, ON_BITS, 1)                                                                                 \
    X(XOR, xor, 2, ON_BITS, 1)                                                                               \
    X(NOT, not, 1, ON_BITS, 1)                                                                               \
    X(SHL, shl, 2, ON_INTEGER, 1)                                                                            \
    X(SHR, shr, 2, ON_INTEGER, 1)                                                                            \
    X(FMA, fma, 3, ON_FLOAT, 1)                                                                              \
    X(FLOOR, floor, 1, ON_FLOAT, 1)                                                                          \
    X(CEIL, ceil, 1, ON_FLOAT, 1)                                                                            \
    X(ROUND, round, 1, ON_FLOAT, 1)                                                                          \
    X(SQRT, sqrt, 1, ON_FLOAT, 8)                                                                            \
    X(EXP, exp, 1, ON_FLOAT, 16)                                                                             \
    X(LOG, log, 1, ON_FLOAT, 24)                                                                             \
    X(TANH, tanh, 1, ON_FLOAT, 24)                                                                           \
    X(ERF, erf, 1, ON_FLOAT, 24)                                                                             \
    X(GELU, gelu, 1, ON_FLOAT, 24) /* x (1 + erf(x / sqrt 2)) / 2 */                                         \
    X(SIN, sin, 1, ON_FLOAT, 40)                                                                             \
    X(COS, cos, 1, ON_FLOAT, 40)                                                                             \
    X(POW, pow, 2, ON_FLOAT, 200)                                                                            \
    X(TAN, tan, 1, ON_FLOAT, 200)                                                                            \
    X(ASIN, asin, 1, ON_FLOAT, 200)                                                                          \
    X(ACOS, acos, 1, ON_FLOAT, 200)                                                                          \
    X(ATAN, atan, 1, ON_FLOAT, 200)                                                                          \
    X(SINH, sinh, 1, ON_FLOAT, 200)                                                                          \
    X(COSH, cosh, 1, ON_FLOAT, 200)                                                                          \
    X(ASINH, asinh, 1, ON_FLOAT, 200)                                                                        \
    X(ACOSH, acosh, 1, ON_FLOAT, 200)                                                                        \
    X(ATANH, atanh, 1, ON_FLOAT, 200)                                                                        \
    X(EXPM1, expm1, 1, ON_FLOAT, 32)                                                                         \
    X(LOG1P, log1p, 1, ON_FLOAT, 32)

#define SCALAR_OP_ENUMERATOR(enumerator, name, operands, kinds, cost) enumerator,
typedef enum { SCALAR_OPS(SCALAR_OP_ENUMERATOR) SCALAR_OP_COUNT } ScalarOp;

typedef struct {
    const char *name;
    int operands;
    int kinds;
    int cost;
} ScalarOpInfo;

extern const ScalarOpInfo scalar_ops[SCALAR_OP_COUNT];

/* F32 and F64 are in `f`. All else is in `i`: integers extended by their sign, storage formats as bits. */
typedef union {
    int64_t i;
    double f;
} Scalar;

/* Applies an operation from CAST on. `from` is the type of the last operand and `to` that of the result.
 * Casts of storage formats are not among them: see ir/storage.h. */
Scalar scalar_apply(ScalarOp op, DType from, DType to, const Scalar *operands);

/* Wraps to the width of an integer type. */
int64_t scalar_wrap(DType dtype, int64_t value);

/* Element `position` of an array, which may be unaligned. */
Scalar scalar_read(DType dtype, const void *array, int64_t position);
void scalar_write(DType dtype, void *array, int64_t position, Scalar value);

#endif
