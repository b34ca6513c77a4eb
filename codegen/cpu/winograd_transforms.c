#include "codegen/cpu/winograd_transforms.h"

#include <math.h>

#include "ir/build.h"

enum { MAX_PAIRS = 2, NO_PAIR = -1 };

static double pair_point(int m, int pair)
{
    return m == 2 ? 1 : pair == 0 ? M_SQRT1_2 : M_SQRT2;
}

static Expr *add_multiple(Expr *sum, double factor, Expr *x)
{
    if (fabs(factor) == 1 && sum)
        return ex_binary(factor > 0 ? ADD : SUB, sum, x);
    return sum ? ex_ternary(FMA, x, ex_number(F32, factor), sum) : ex_mul(x, ex_number(F32, factor));
}

/* Weighs every other input with the coefficients of the product of (y - p p) over the pairs but one. */
static Expr *weigh(int m, int skipped, Expr *const *inputs)
{
    double coefficients[MAX_PAIRS + 1] = {1}; /* highest power first */
    int degree = 0;
    for (int pair = 0; pair < m / 2; pair++)
        for (int i = pair == skipped ? 0 : ++degree; i > 0; i--)
            coefficients[i] -= pair_point(m, pair) * pair_point(m, pair) * coefficients[i - 1];
    Expr *sum = NULL;
    for (int i = 0; i <= degree; i++)
        sum = add_multiple(sum, coefficients[i], inputs[(ptrdiff_t)2 * (degree - i)]);
    return sum;
}

void winograd_points(int m, Expr *const *inputs, Expr **points)
{
    points[0] = weigh(m, NO_PAIR, inputs);
    for (int pair = 0; pair < m / 2; pair++) {
        Expr *even = weigh(m, pair, inputs + 2), *odd = weigh(m, pair, inputs + 1);
        points[2 * pair + 1] = add_multiple(even, pair_point(m, pair), odd);
        points[2 * pair + 2] = add_multiple(even, -pair_point(m, pair), odd);
    }
    points[m + 1] = weigh(m, NO_PAIR, inputs + 1);
}

void winograd_results(int m, Expr *const *points, Expr **results)
{
    for (int i = 0; i < m; i++) {
        results[i] = i == 0 ? points[0] : i == m - 1 ? points[m + 1] : NULL;
        for (int pair = 0; pair < m / 2; pair++) {
            Expr *part = ex_binary(i % 2 ? SUB : ADD, points[2 * pair + 1], points[2 * pair + 2]);
            results[i] = add_multiple(results[i], pow(pair_point(m, pair), i), part);
        }
    }
}

static double finite_point(int m, int number)
{
    return number == 0 ? 0 : pair_point(m, (number - 1) / 2) * (number % 2 ? 1 : -1);
}

Value *winograd_filter_matrix(int m)
{
    double(*matrix)[WINOGRAD_TAPS] = allocate((size_t)m + 2, sizeof *matrix);
    for (int row = 0; row <= m; row++) {
        double point = finite_point(m, row), divisor = 1;
        for (int other = 0; other <= m; other++)
            divisor *= other == row ? 1 : point - finite_point(m, other);
        for (int tap = 0; tap < WINOGRAD_TAPS; tap++)
            matrix[row][tap] = pow(point, tap) / divisor;
    }
    matrix[m + 1][WINOGRAD_TAPS - 1] = 1;
    return constant(F64, TUPLE(ex_index(m + 2), ex_index(WINOGRAD_TAPS)),
                    blob_view(matrix, ((size_t)m + 2) * sizeof *matrix));
}
