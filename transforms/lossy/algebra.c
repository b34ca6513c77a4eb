#include "transforms/lossy/algebra.h"

#include <math.h>
#include <string.h>

#include "support/parallel.h"

Reals reals_new(int64_t rows, int64_t columns)
{
    Blob *storage = blob_new((size_t)(rows * columns) * sizeof(double));
    return (Reals){storage->data, rows, columns, columns, 1, storage};
}

Reals reals_copy(Reals m)
{
    Reals copy = reals_new(m.rows, m.columns);
    for (int64_t i = 0; i < m.rows; i++)
        memcpy(row_of(copy, i), row_of(m, i), (size_t)m.columns * sizeof(double));
    return copy;
}

Reals rows_of(Reals m, int64_t begin, int64_t end)
{
    end = end < m.rows ? end : m.rows;
    return (Reals){begin < end ? row_of(m, begin) : m.at, end > begin ? end - begin : 0, m.columns, m.down,
                   m.across};
}

Reals columns_of(Reals m, int64_t begin, int64_t end)
{
    return transposed(rows_of(transposed(m), begin, end));
}

Reals transposed(Reals m)
{
    return (Reals){m.at, m.columns, m.rows, m.across, m.down};
}

double sum_of_squares(Reals m)
{
    double sum = 0;
    for (int64_t i = 0; i < m.rows; i++)
        for (int64_t j = 0; j < m.columns; j++)
            sum += row_of(m, i)[j] * row_of(m, i)[j];
    return sum;
}

Reals centre(Reals m)
{
    Reals means = reals_new(1, m.columns);
    for (int64_t i = 0; i < m.rows; i++)
        add_multiple(means.at, 1, row_of(m, i), m.columns);
    for (int64_t j = 0; m.rows && j < m.columns; j++)
        means.at[j] /= (double)m.rows;
    for (int64_t i = 0; i < m.rows; i++)
        add_multiple(row_of(m, i), -1, means.at, m.columns);
    return means;
}

/* Products. Each job sums one square block from packed copies of its factors, a register tile at a time. */

enum { LANES = 4, TILE = 2 * LANES, TILE_ROWS = 4, BLOCK = 192, DEPTH = 128 };

typedef double Vector __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));

void add_multiple(double *sum, double scale, const double *term, int64_t count)
{
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        *(Vector *)(sum + i) += scale * *(const Vector *)(term + i);
    for (; i < count; i++)
        sum[i] += scale * term[i];
}

typedef double Panel[DEPTH][TILE];
typedef void TileKernel(const double *a, const double *b, int64_t depth, double *sums);

__attribute__((always_inline)) static inline void sum_tile(const double *a, const double *b, int64_t depth,
                                                           double *sums)
{
    Vector left[TILE_ROWS] = {0}, right[TILE_ROWS] = {0};
    for (int64_t k = 0; k < depth; k++, a += TILE, b += TILE) {
#pragma GCC unroll 4
        for (int i = 0; i < TILE_ROWS; i++) {
            left[i] += a[i] * *(const Vector *)b;
            right[i] += a[i] * *(const Vector *)(b + LANES);
        }
    }
#pragma GCC unroll 4
    for (int i = 0; i < TILE_ROWS; i++) {
        *(Vector *)(sums + i * TILE) = left[i];
        *(Vector *)(sums + i * TILE + LANES) = right[i];
    }
}

#ifdef __x86_64__
__attribute__((target("avx"))) static void sum_tile_with_avx(const double *a, const double *b, int64_t depth,
                                                             double *sums)
{
    sum_tile(a, b, depth, sums);
}
#endif

static TileKernel *tile_kernel(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        return sum_tile_with_avx;
#endif
    return sum_tile;
}

typedef struct {
    Reals sum, a, b; /* the sum gains scale * a' b */
    double scale;
    bool symmetric;
} Product;

static int64_t blocks_in(int64_t size)
{
    return (size + BLOCK - 1) / BLOCK;
}

static void pack(Reals m, Panel *panels)
{
    for (int64_t k = 0; k < m.rows; k++) {
        const double *row = row_of(m, k);
        for (int64_t j = 0; j < m.columns; j += TILE) {
            double *packed = panels[j / TILE][k];
            if (m.across == 1 && j + TILE <= m.columns)
                memcpy(packed, row + j, sizeof panels[0][0]);
            else
                for (int i = 0; i < TILE; i++)
                    packed[i] = j + i < m.columns ? row[(j + i) * m.across] : 0;
        }
    }
}

static void sum_block(void *context, int number)
{
    const Product *p = context;
    int64_t across = blocks_in(p->sum.columns), top = number / across * BLOCK, left = number % across * BLOCK;
    if (p->symmetric && left < top)
        return;
    Reals sum = columns_of(rows_of(p->sum, top, top + BLOCK), left, left + BLOCK);
    TileKernel *kernel = tile_kernel();
    _Alignas(64) Panel a[BLOCK / TILE], b[BLOCK / TILE];
    for (int64_t k = 0; k < p->a.rows; k += DEPTH) {
        Reals slab = rows_of(p->a, k, k + DEPTH);
        pack(columns_of(slab, top, top + BLOCK), a);
        pack(columns_of(rows_of(p->b, k, k + DEPTH), left, left + BLOCK), b);
        for (int64_t i = 0; i < sum.rows; i += TILE_ROWS) {
            for (int64_t j = p->symmetric && left == top ? i / TILE * TILE : 0; j < sum.columns; j += TILE) {
                double tile[TILE_ROWS * TILE];
                kernel(a[i / TILE][0] + i % TILE, b[j / TILE][0], slab.rows, tile);
                for (int64_t r = 0; r < TILE_ROWS && i + r < sum.rows; r++)
                    add_multiple(row_of(sum, i + r) + j, p->scale, tile + r * TILE,
                                 sum.columns - j < TILE ? sum.columns - j : TILE);
            }
        }
    }
}

static void multiply(Product product)
{
    run_in_parallel(sum_block, &product, (int)(blocks_in(product.sum.rows) * blocks_in(product.sum.columns)));
}

void add_product(Reals sum, double scale, Reals a, Reals b)
{
    multiply((Product){sum, transposed(a), b, scale});
}

Reals gram_of(Reals x)
{
    Reals gram = reals_new(x.columns, x.columns);
    multiply((Product){gram, x, x, 1, .symmetric = true});
    return gram;
}

void fill_in(Reals gram, double ridge)
{
    for (int64_t i = 0; i < gram.rows; i++) {
        row_of(gram, i)[i] += ridge;
        for (int64_t j = 0; j < i; j++)
            row_of(gram, i)[j] = row_of(gram, j)[i];
    }
}

/* Triangular matrices. */

static void divide(double *row, double divisor, int64_t count)
{
    for (int64_t j = 0; j < count; j++)
        row[j] /= divisor;
}

Reals cholesky(Reals gram, double ridge)
{
    Reals u = reals_copy(gram);
    int64_t size = u.rows;
    for (int64_t begin = 0; begin < size; begin += STRIPE) {
        int64_t end = begin + STRIPE < size ? begin + STRIPE : size;
        for (int64_t i = begin; i < end; i++) {
            double *row = row_of(u, i) + i;
            for (int64_t k = begin; k < i; k++)
                add_multiple(row, -row_of(u, k)[i], row_of(u, k) + i, size - i);
            row[0] = fmax(row[0], 0) + ridge;
            divide(row, sqrt(row[0]), size - i);
        }
        Reals done = columns_of(rows_of(u, begin, end), end, size);
        multiply((Product){columns_of(rows_of(u, end, size), end, size), done, done, -1, .symmetric = true});
    }
    return u;
}

void solve_lower(Reals u, Reals b)
{
    for (int64_t begin = 0; begin < u.rows; begin += STRIPE) {
        int64_t end = begin + STRIPE < u.rows ? begin + STRIPE : u.rows;
        for (int64_t i = begin; i < end; i++) {
            for (int64_t k = begin; k < i; k++)
                add_multiple(row_of(b, i), -row_of(u, k)[i], row_of(b, k), b.columns);
            divide(row_of(b, i), row_of(u, i)[i], b.columns);
        }
        add_product(rows_of(b, end, u.rows), -1, transposed(columns_of(rows_of(u, begin, end), end, u.rows)),
                    rows_of(b, begin, end));
    }
}

void solve_upper(Reals u, Reals b)
{
    for (int64_t end = u.rows; end > 0; end -= STRIPE) {
        int64_t begin = end > STRIPE ? end - STRIPE : 0;
        for (int64_t i = end - 1; i >= begin; i--) {
            for (int64_t k = i + 1; k < end; k++)
                add_multiple(row_of(b, i), -row_of(u, i)[k], row_of(b, k), b.columns);
            divide(row_of(b, i), row_of(u, i)[i], b.columns);
        }
        add_product(rows_of(b, 0, begin), -1, columns_of(rows_of(u, 0, begin), begin, end),
                    rows_of(b, begin, end));
    }
}
