/* Inputs are correlated, so weights that are still to be rounded can make up for the errors of those before.
 * If u'u is the inputs' covariance and e a column's errors, the sum's variance grows by |u e|^2. With u upper
 * triangular, rounding from the last row up lets each weight aim at zero for its own element of u e. This is
 * Babai's nearest plane, known as GPTQ. The rows that matter most go first, as they get the most help. */
#include "transforms/lossy/weights/rounding.h"

#include <math.h>
#include <stdlib.h>

#include "support/parallel.h"
#include "transforms/lossy/algebra.h"

/* Only rows of one block help each other, which keeps the time linear in the weights. */
enum { BLOCK_ROWS = 1024 };

/* In units of an input's variance; the growth is with the number of inputs for each sample. */
static const double LEAST_RIDGE = 0.02, RIDGE_GROWTH = 0.5, GREATEST_RIDGE = 1000;

typedef struct {
    int64_t row, column; /* of the weights, and of the drawn inputs */
    double variance;
} Member;

typedef struct {
    Matrix weights;
    Inputs inputs;
    Encoder *encode;
    const void *encoding;
    double *lost;
    /* The block. Member i takes shares[i][j] of the error of each member j after it. NULL without samples. */
    int count;
    Member members[BLOCK_ROWS];
    const float *shares;
} Rounder;

int strip_count(Matrix weights)
{
    return (int)((weights.columns + STRIP_LANES - 1) / STRIP_LANES);
}

Columns strip_of(Matrix weights, int strip)
{
    int64_t first = (int64_t)strip * STRIP_LANES, rest = weights.columns - first;
    return (Columns){first, rest < STRIP_LANES ? (int)rest : STRIP_LANES};
}

static int by_variance(const void *first, const void *second)
{
    const Member *a = first, *b = second;
    if (a->variance != b->variance)
        return a->variance < b->variance ? -1 : 1;
    return a->row < b->row ? -1 : a->row > b->row;
}

/* Few samples show correlations that are not there, so a ridge weakens them all: by at least the ratio of
 * what chance would give them to the rest, as Ledoit and Wolf do. */
static double ridge_for(Reals gram, double samples)
{
    double seen = 0, chance = 0;
    for (int64_t i = 0; i < gram.rows; i++) {
        for (int64_t j = i + 1; j < gram.rows; j++) {
            seen += row_of(gram, i)[j] * row_of(gram, i)[j];
            chance += row_of(gram, i)[i] * row_of(gram, j)[j] / samples;
        }
    }
    double doubt = seen > chance ? fmin(chance / (seen - chance), GREATEST_RIDGE) : GREATEST_RIDGE;
    return LEAST_RIDGE + fmax(doubt, RIDGE_GROWTH * (double)gram.rows / samples);
}

static Reals correlation_factor(const Rounder *r)
{
    Matrix drawn = r->inputs.drawn;
    Reals x = reals_new(drawn.rows, r->count);
    for (int64_t n = 0; n < drawn.rows; n++)
        for (int i = 0; i < r->count; i++)
            row_of(x, n)[i] = drawn.at[n * drawn.columns + r->members[i].column];
    Reals gram = gram_of(x);
    Reals u = cholesky(gram, ridge_for(gram, (double)drawn.rows) * (double)drawn.rows);
    blob_release(gram.storage);
    blob_release(x.storage);
    return u;
}

static Blob *find_shares(const Rounder *r)
{
    Reals u = correlation_factor(r);
    Blob *storage = blob_new((size_t)r->count * (size_t)r->count * sizeof(float));
    float *shares = storage->data;
    for (int i = 0; i < r->count; i++, shares += r->count)
        for (int j = i + 1; j < r->count; j++)
            shares[j] = (float)(row_of(u, i)[j] / row_of(u, i)[i] *
                                sqrt(r->members[j].variance / r->members[i].variance));
    blob_release(u.storage);
    return storage;
}

static Lanes measured_share(const Rounder *r, int member, const Lanes *errors)
{
    Lanes sum = {0};
    for (int j = member + 1; j < r->count; j++) {
        float share = r->shares[member * r->count + j];
#pragma GCC unroll 16
        for (int i = 0; i < STRIP_LANES; i++)
            sum.at[i] += share * errors[j].at[i];
    }
    return sum;
}

/* The sums of the errors so far. */
typedef struct {
    Lanes window, all;
} Totals;

/* Where inputs are all equally correlated, one with `left` more to come takes this share of every error. */
static float equal_share(double correlation, int64_t left)
{
    return (float)(correlation / (1 + correlation * (double)left));
}

static Lanes guessed_share(const Rounder *r, int member, const Lanes *errors, Totals *totals)
{
    int64_t tap = r->members[member].column % r->inputs.taps;
    float of_window = equal_share(r->inputs.within_window, tap),
          of_all = equal_share(r->inputs.overall, member);
    float same_window = tap + 1 < r->inputs.taps ? 1 : 0;
    Lanes last = member + 1 < r->count ? errors[member + 1] : (Lanes){0}, sum;
    for (int i = 0; i < STRIP_LANES; i++) {
        totals->window.at[i] = same_window * (totals->window.at[i] + last.at[i]);
        totals->all.at[i] += last.at[i];
        sum.at[i] = of_window * totals->window.at[i] + of_all * (totals->all.at[i] - totals->window.at[i]);
    }
    return sum;
}

static void round_strip(void *rounder, int strip)
{
    const Rounder *r = rounder;
    Columns columns = strip_of(r->weights, strip);
    Lanes errors[BLOCK_ROWS];
    Totals totals = {0};
    double lost[STRIP_LANES] = {0};
    for (int member = r->count - 1; member >= 0; member--) {
        int64_t row = r->members[member].row;
        Lanes exact = load_lanes(r->weights.at + row * r->weights.columns, columns);
        Lanes wanted =
            r->shares ? measured_share(r, member, errors) : guessed_share(r, member, errors, &totals);
        for (int i = 0; i < STRIP_LANES; i++)
            wanted.at[i] = exact.at[i] + (exact.at[i] != 0 ? wanted.at[i] : 0);
        Lanes rounded = r->encode(r->encoding, row, columns, wanted);
        for (int i = 0; i < STRIP_LANES; i++) {
            errors[member].at[i] = exact.at[i] - rounded.at[i];
            lost[i] += r->inputs.mean[row] * errors[member].at[i];
        }
    }
    for (int i = 0; i < columns.width; i++)
        r->lost[columns.first + i] += lost[i];
}

static void round_block(Rounder *r, int64_t first, int64_t end)
{
    r->count = (int)(end - first);
    for (int64_t column = first; column < end; column++) {
        int64_t row = row_for_column(r->inputs, column);
        r->members[column - first] = (Member){row, column, r->inputs.variance[row]};
    }
    Blob *shares = NULL;
    if (r->inputs.drawn.rows) {
        qsort(r->members, (size_t)r->count, sizeof(Member), by_variance);
        shares = find_shares(r);
        r->shares = shares->data;
    }
    run_in_parallel(round_strip, r, strip_count(r->weights));
    if (shares)
        blob_release(shares);
}

double *round_weights(Matrix weights, Inputs inputs, Encoder *encode, const void *encoding)
{
    Rounder r = {weights, inputs, encode, encoding, NEW_ARRAY(double, weights.columns)};
    int64_t blocks = (weights.rows + BLOCK_ROWS - 1) / BLOCK_ROWS;
    for (int64_t block = 0; block < blocks; block++)
        round_block(&r, block * weights.rows / blocks, (block + 1) * weights.rows / blocks);
    return r.lost;
}
