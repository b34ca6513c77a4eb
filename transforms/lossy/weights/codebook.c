/* A codebook by k-means. In one dimension a cluster is a run of the sorted weights, so after one pass into a
 * fine histogram each step is a few look-ups in running totals. Clusters start from repeated splits of the
 * worst, which leaves weights as they are if they have few enough values already. */
#include <math.h>

#include "ir/build.h"
#include "transforms/lossy/weights/codes.h"
#include "transforms/lossy/weights/rounding.h"

enum { MOST_ENTRIES = 256, MOST_BINS = 1 << 16, BINS_A_WEIGHT = 4, MOST_STEPS = 300 };

/* From this share of the weights on, zeros are taken to be the work of pruning, and keep an entry. */
static const double COMMON = 0.02;

/* Over some weights, each counted by its importance. */
typedef struct {
    double count, sum, squares;
} Totals;

/* The bins that are not empty, in order. */
typedef struct {
    int count;
    Totals *before; /* each, and the end */
    Blob *storage;
} Bins;

/* Cluster i has the bins from cuts[i] up to cuts[i + 1]. */
typedef struct {
    int count;
    int cuts[MOST_ENTRIES + 1];
} Clusters;

typedef struct {
    int size;
    float *entries;             /* ascending */
    float limits[MOST_ENTRIES]; /* where each entry starts to be the nearest */
    uint8_t *codes;
    int64_t columns;
} Codebook;

static Totals combined(Totals a, double sign, Totals b)
{
    return (Totals){a.count + sign * b.count, a.sum + sign * b.sum, a.squares + sign * b.squares};
}

static bool has_common_zeros(Matrix weights)
{
    int64_t zeros = 0, count = weights.rows * weights.columns;
    for (int64_t i = 0; i < count; i++)
        zeros += weights.at[i] == 0;
    return (double)zeros >= COMMON * (double)count;
}

static void fill_histogram(Totals *bins, int count, Matrix weights, const float *importance, bool skip_zeros)
{
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < weights.rows * weights.columns; i++) {
        low = weights.at[i] < low ? weights.at[i] : low;
        high = weights.at[i] > high ? weights.at[i] : high;
    }
    double density = high > low ? (count - 1) / (high - low) : 0;
    for (int64_t k = 0; k < weights.rows; k++) {
        for (int64_t n = 0; n < weights.columns; n++) {
            double x = weights.at[k * weights.columns + n];
            Totals *bin = &bins[(int)((x - low) * density)];
            if (x != 0 || !skip_zeros)
                *bin = combined(*bin, importance[k], (Totals){1, x, x * x});
        }
    }
}

static Bins find_bins(Matrix weights, const float *importance, bool skip_zeros)
{
    int64_t wanted = BINS_A_WEIGHT * weights.rows * weights.columns;
    int count = wanted < MOST_BINS ? (int)wanted : MOST_BINS;
    Blob *storage = blob_new((size_t)(count + 1) * sizeof(Totals));
    Bins bins = {0, storage->data, storage};
    fill_histogram(bins.before + 1, count, weights, importance, skip_zeros);
    for (int i = 1; i <= count; i++) {
        Totals total = combined(bins.before[bins.count], 1, bins.before[i]);
        if (total.count > bins.before[bins.count].count)
            bins.before[++bins.count] = total;
    }
    return bins;
}

static double mean_of(Bins bins, int first, int end)
{
    Totals run = combined(bins.before[end], -1, bins.before[first]);
    return run.sum / run.count;
}

static double error_of(Bins bins, int first, int end)
{
    Totals run = combined(bins.before[end], -1, bins.before[first]);
    return run.squares - run.sum * run.sum / run.count;
}

/* The first bin above the limit; or the nearest to that which leaves neither part of the run empty. */
static int cut_at(Bins bins, int first, int end, double limit)
{
    int low = first + 1, high = end - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (mean_of(bins, middle, middle + 1) > limit)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* There must be more bins than clusters. */
static void split_worst(Clusters *clusters, Bins bins)
{
    int *cuts = clusters->cuts, worst = 0;
    double largest = -INFINITY;
    for (int i = 0; i < clusters->count; i++) {
        if (cuts[i + 1] - cuts[i] > 1 && error_of(bins, cuts[i], cuts[i + 1]) > largest) {
            largest = error_of(bins, cuts[i], cuts[i + 1]);
            worst = i;
        }
    }
    int cut = cut_at(bins, cuts[worst], cuts[worst + 1], mean_of(bins, cuts[worst], cuts[worst + 1]));
    memmove(cuts + worst + 2, cuts + worst + 1, (size_t)(clusters->count++ - worst) * sizeof(int));
    cuts[worst + 1] = cut;
}

/* Lloyd's step: each cut goes halfway between the means beside it. Returns whether any has moved. */
static bool move_cuts(Clusters *clusters, Bins bins)
{
    bool moved = false;
    for (int *cut = clusters->cuts + 1; cut < clusters->cuts + clusters->count; cut++) {
        double halfway = (mean_of(bins, cut[-1], cut[0]) + mean_of(bins, cut[0], cut[1])) / 2;
        int better = cut_at(bins, cut[-1], cut[1], halfway);
        moved |= better != *cut;
        *cut = better;
    }
    return moved;
}

static Clusters find_clusters(Bins bins, int count)
{
    Clusters clusters = {bins.count > 0, {0, bins.count}};
    while (clusters.count < count && clusters.count < bins.count)
        split_worst(&clusters, bins);
    for (int step = 0; step < MOST_STEPS && move_cuts(&clusters, bins);)
        step++;
    return clusters;
}

static void insert_entry(Codebook *book, int used, float entry)
{
    for (; used && book->entries[used - 1] > entry; used--)
        book->entries[used] = book->entries[used - 1];
    book->entries[used] = entry;
}

/* Entries that no cluster needs are zero. */
static void fill_codebook(Codebook *book, Matrix weights, const float *importance)
{
    bool keeps_zero = has_common_zeros(weights);
    Bins bins = find_bins(weights, importance, keeps_zero);
    Clusters clusters = find_clusters(bins, book->size - keeps_zero);
    for (int i = 0; i < book->size; i++)
        insert_entry(book, i,
                     i < clusters.count ? (float)mean_of(bins, clusters.cuts[i], clusters.cuts[i + 1]) : 0);
    for (int i = 1; i < book->size; i++)
        book->limits[i] = (book->entries[i - 1] + book->entries[i]) / 2;
    blob_release(bins.storage);
}

static Lanes look_up(const void *codebook, int64_t row, Columns columns, Lanes wanted)
{
    const Codebook *book = codebook;
    int codes[STRIP_LANES] = {0};
    for (int step = book->size / 2; step; step /= 2)
        for (int i = 0; i < STRIP_LANES; i++)
            codes[i] += step * (wanted.at[i] >= book->limits[codes[i] + step]);
    for (int i = 0; i < columns.width; i++) {
        book->codes[row * book->columns + columns.first + i] = (uint8_t)codes[i];
        wanted.at[i] = book->entries[codes[i]];
    }
    return wanted;
}

Encoded encode_with_codebook(Matrix weights, Shape shape, Inputs inputs, int bits)
{
    Value *entries = blank_constant(F32, TUPLE(ex_index(1 << bits))), *codes = blank_constant(U8, shape);
    Codebook book = {1 << bits, constant_data(entries), .codes = constant_data(codes), weights.columns};
    fill_codebook(&book, weights, importance_of(inputs));
    return (Encoded){ex_load(entries, TUPLE(ex_cast(INDEX, field_of(codes).element))),
                     round_weights(weights, inputs, look_up, &book)};
}
