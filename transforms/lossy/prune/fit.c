/* Ridge-regularised normal equations. What is fitted is the change of the weights, so that whatever the
 * samples say little about stays as it was trained. */
#include "transforms/lossy/prune/fit.h"

#include <math.h>
#include <string.h>

/* Time grows with the square of the depth. Deeper weights are fitted in slices, each to the errors that those
 * before it have left. */
enum { MAX_SLICE = 2560 };

enum { MAX_RIDGE_TRIALS = 4, POLISHING_STEPS = 8 };

/* Ridges, in units of the usual one. */
static const double LEAST_RIDGE = 1e-6, MOST_RIDGE = 100, ZEROING_RIDGE = 0.1;

/* The ridge that is right if a change of the weights can explain half of the errors. */
static double usual_ridge(Reals gram, int64_t rows)
{
    double trace = 0;
    for (int64_t i = 0; i < gram.rows; i++)
        trace += row_of(gram, i)[i];
    return trace > 0 ? trace / (double)rows : 1;
}

/* The best ridge is in proportion to what stays unexplained, over what is explained; and each trial tells
 * those. So noise is not fitted, yet an exact relation is found exactly. */
static void explain_errors(Reals weights, Reals inputs, Reals gram, Reals errors)
{
    double total = sum_of_squares(errors), ridge = 1;
    Reals moments = reals_new(weights.rows, weights.columns);
    add_product(moments, 1, transposed(inputs), errors);
    bool settled = total == 0;
    for (int trial = 1; !settled; trial++) {
        Reals u = cholesky(gram, ridge * usual_ridge(gram, inputs.rows)), change = reals_copy(moments);
        solve_lower(u, change);
        double explained = sum_of_squares(change);
        double better = fmin(fmax((total - explained) / explained, LEAST_RIDGE), MOST_RIDGE);
        settled = trial == MAX_RIDGE_TRIALS || (better > ridge / 2 && better < ridge * 2);
        ridge = better;
        if (settled) {
            solve_upper(u, change);
            add_multiple(weights.at, 1, change.at, weights.rows * weights.columns);
        }
        blob_release(u.storage);
        blob_release(change.storage);
    }
    blob_release(moments.storage);
}

/* Choosing zeros. A cost is held as the bits of a float that is not negative, which sort as it does. */

static uint32_t cost_of(double size)
{
    float magnitude = (float)fabs(size);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return bits;
}

/* Replaces the `wanted` lowest costs with 1, and the others with 0. */
static void mark_lowest(uint32_t *costs, int64_t count, int64_t wanted)
{
    enum { DIGIT = 8, DIGITS = 1 << DIGIT };
    uint32_t limit = 0; /* the highest cost to be marked, found a digit at a time */
    for (int shift = 32 - DIGIT; shift >= 0; shift -= DIGIT) {
        int64_t counts[DIGITS] = {0};
        for (int64_t i = 0; i < count; i++)
            if ((costs[i] ^ limit) >> shift < DIGITS)
                counts[costs[i] >> shift & (DIGITS - 1)]++;
        uint32_t digit = 0;
        while (counts[digit] < wanted)
            wanted -= counts[digit++];
        limit |= digit << shift;
    }
    for (int64_t i = 0; i < count; i++)
        costs[i] = costs[i] < limit || (costs[i] == limit && wanted-- > 0);
}

void zero_smallest(Reals weights, double sparsity)
{
    int64_t count = weights.rows * weights.columns;
    Blob *storage = blob_new((size_t)count * sizeof(uint32_t));
    uint32_t *marks = storage->data;
    for (int64_t i = 0; i < count; i++)
        marks[i] = cost_of(weights.at[i]);
    mark_lowest(marks, count, llround(sparsity * (double)count));
    for (int64_t i = 0; i < count; i++)
        weights.at[i] = marks[i] ? 0 : weights.at[i];
    blob_release(storage);
}

/* With u' u as the inputs' Gram matrix, a change of the weights costs the squares of u * change. Going up
 * from the last row, a weight that stays can cancel its term of that; one that goes cannot. */
typedef struct {
    Reals u, weights;
    Reals change; /* in rows not yet reached: what would cancel their terms, times the diagonal */
    uint32_t *marks;
} Sweep;

static void mark_cheapest(const Sweep *s, int64_t begin, int64_t end, int64_t wanted)
{
    int64_t columns = s->weights.columns;
    for (int64_t i = begin; i < end; i++)
        for (int64_t j = i * columns; j < (i + 1) * columns; j++)
            s->marks[j] = cost_of(row_of(s->u, i)[i] * s->weights.at[j] + s->change.at[j]);
    mark_lowest(s->marks + begin * columns, (end - begin) * columns, wanted);
}

static void sweep_stripe(const Sweep *s, int64_t begin, int64_t end)
{
    int64_t columns = s->weights.columns, wanted = 0;
    for (int64_t j = begin * columns; j < end * columns; j++)
        wanted += s->marks[j];
    mark_cheapest(s, begin, end, wanted); /* as many again, now that the weights have moved */
    for (int64_t i = end - 1; i >= begin; i--) {
        for (int64_t k = i + 1; k < end; k++)
            add_multiple(row_of(s->change, i), -row_of(s->u, i)[k], row_of(s->change, k), columns);
        for (int64_t j = i * columns; j < (i + 1) * columns; j++) {
            s->change.at[j] = s->marks[j] ? -s->weights.at[j] : s->change.at[j] / row_of(s->u, i)[i];
            s->weights.at[j] += s->change.at[j];
        }
    }
    add_product(rows_of(s->change, 0, begin), -1, columns_of(rows_of(s->u, 0, begin), begin, end),
                rows_of(s->change, begin, end));
}

/* A sweep lets only the rows still to come make up for a zero. Conjugate gradients, for each column alone and
 * scaled by the diagonal, then bring all that stay near their least-squares values. */

static double *column_products(Reals a, Reals b)
{
    double *sums = NEW_ARRAY(double, a.columns);
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t j = 0; j < a.columns; j++)
            sums[j] += row_of(a, i)[j] * row_of(b, i)[j];
    return sums;
}

static double ratio(double a, double b)
{
    return b > 0 ? a / b : 0;
}

static void polish(const Sweep *s, Reals gram)
{
    int64_t rows = s->weights.rows, columns = s->weights.columns, count = rows * columns;
    Reals residual = reals_new(rows, columns), direction = reals_new(rows, columns), work = s->change;
    add_product(residual, -1, gram, s->change);
    const double *before = NEW_ARRAY(double, columns);
    for (int step = 0; step < POLISHING_STEPS; step++) {
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = i * columns; j < (i + 1) * columns; j++)
                work.at[j] = s->marks[j] ? 0 : residual.at[j] / row_of(gram, i)[i];
        const double *size = column_products(residual, work);
        for (int64_t i = 0; i < count; i++)
            direction.at[i] = work.at[i] + ratio(size[i % columns], before[i % columns]) * direction.at[i];
        memset(work.at, 0, (size_t)count * sizeof(double));
        add_product(work, 1, gram, direction);
        const double *curvature = column_products(direction, work);
        for (int64_t i = 0; i < count; i++) {
            double length = ratio(size[i % columns], curvature[i % columns]);
            s->weights.at[i] += length * direction.at[i];
            residual.at[i] -= length * work.at[i];
        }
        before = size;
    }
    blob_release(residual.storage);
    blob_release(direction.storage);
}

/* Uses up the Gram matrix. */
static void zero_cheapest(Reals weights, Reals gram, double ridge, double sparsity)
{
    int64_t count = weights.rows * weights.columns;
    Blob *marks = blob_new((size_t)count * sizeof(uint32_t));
    Sweep s = {cholesky(gram, ridge), weights, reals_new(weights.rows, weights.columns), marks->data};
    mark_cheapest(&s, 0, weights.rows, llround(sparsity * (double)count));
    for (int64_t end = weights.rows; end > 0; end -= STRIPE)
        sweep_stripe(&s, end > STRIPE ? end - STRIPE : 0, end);
    fill_in(gram, ridge);
    polish(&s, gram);
    blob_release(s.u.storage);
    blob_release(s.change.storage);
    blob_release(marks);
}

static Reals widened(Matrix inputs, int64_t first, int64_t columns)
{
    Reals slice = reals_new(inputs.rows, columns);
    for (int64_t i = 0; i < inputs.rows; i++)
        for (int64_t j = 0; j < columns; j++)
            row_of(slice, i)[j] = inputs.at[i * inputs.columns + first + j];
    return slice;
}

Reals fit_weights(Reals weights, Matrix inputs, Reals errors, double sparsity)
{
    Reals bias = centre(errors);
    int64_t slices = (weights.rows + MAX_SLICE - 1) / MAX_SLICE;
    for (int64_t i = 0; i < slices; i++) {
        int64_t first = weights.rows * i / slices;
        Reals slice = rows_of(weights, first, weights.rows * (i + 1) / slices), lost = reals_copy(slice);
        Reals x = widened(inputs, first, slice.rows), means = centre(x), gram = gram_of(x);
        explain_errors(slice, x, gram, errors);
        if (sparsity > 0)
            zero_cheapest(slice, gram, ZEROING_RIDGE * usual_ridge(gram, x.rows), sparsity);
        add_multiple(lost.at, -1, slice.at, slice.rows * slice.columns);
        add_product(bias, 1, means, lost);
        add_product(errors, 1, x, lost);
        blob_release(lost.storage);
        blob_release(x.storage);
        blob_release(gram.storage);
    }
    return bias;
}
