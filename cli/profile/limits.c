/* A machine's limits are the best that nnc's own kernels reach on it, with the same threads, on problems that
 * suit them perfectly. So one method serves processors and GPUs. */
#include <math.h>
#include <string.h>

#include "cli/lossy/copies.h"
#include "cli/profile/profile.h"
#include "cli/report.h"
#include "ir/build.h"
#include "runtime/observer.h"

enum { WIDTH = 512, STREAMS = 4, FEWEST_ROWS = 24, GROWTH = 4, TRIES = 4, MOST_BYTES = 1 << 30 };

/* Long enough to fill a GPU, or to overflow every cache. */
#define PRODUCT_SECONDS 0.001
#define STREAM_SECONDS 0.005

typedef struct {
    const char *units, *key;
    DType dtype;
} Kind;

static const Kind kinds[] = {
    {"float", "flops_per_s", F32}, {"integer", "integer_ops_per_s", U8}, {"half", "half_flops_per_s", F16}};

static Value *product_of(Value *x, int64_t columns)
{
    DType dtype = x->dtype == U8 ? I8 : x->dtype;
    Blob *data = blob_new((size_t)(WIDTH * columns * dtype_bytes(dtype)));
    for (size_t i = 0; i < data->size; i++) /* small, and neither zero nor denormal in any type */
        ((uint8_t *)data->data)[i] = (uint8_t)(8 + i % 7);
    Value *w = constant(dtype, TUPLE(ex_index(WIDTH), ex_index(columns)), data);
    return x->dtype == U8 ? matmul(cast(I32, x), cast(I32, w)) : matmul(x, w);
}

/* A core keeps more reads in flight when they come from several places. */
static Value *sum_of_streams(Value *x)
{
    Expr *rows = ex_floordiv(x->shape.at[0], ex_index(STREAMS)), *term = ex_number(F32, -0.0);
    Index at = index_over(TUPLE(rows, ex_index(WIDTH)));
    for (int i = 0; i < STREAMS; i++)
        term = ex_add(term, ex_load(x, TUPLE(ex_add(at.at[0], ex_times(rows, i)), at.at[1])));
    return reduce_terms(ADD, TUPLE(rows), TUPLE(ex_index(WIDTH)), term);
}

/* Its input is [rows, WIDTH]. Without columns it only reads. */
static const nnc_model *build_trial(const Runner *like, DType dtype, int64_t columns)
{
    const nnc_info *info = nnc_model_info(like->model);
    CompileOptions options = {.pipeline.level = 2,
                              .cuda = is_on_gpu(like->model),
                              .device = is_on_gpu(like->model) ? info->gpu_number : -1};
    options.tf32 = options.cuda && strstr(build_property(like->model, "flags"), "--tf32");
    Graph *graph = NEW(Graph);
    Cursor saved = *cursor();
    *cursor() = (Cursor){0};
    graph->body = region_open();
    Value *x = region_param(dtype, TUPLE(ex_symbol("rows", FEWEST_ROWS, INT32_MAX, 8192), ex_index(WIDTH)));
    Value *y = columns ? product_of(x, columns) : sum_of_streams(x);
    region_close(VALUES_OF(y));
    *cursor() = saved;
    PUSH(graph->inputs, (Port){"x", dtype, x->shape});
    PUSH(graph->outputs, (Port){"y", y->dtype, y->shape});
    run_early_passes(graph, &options.pipeline);
    return load_copy(compile_copy(graph, &options), &options);
}

static void add_time(void *seconds, int64_t site, int64_t start_ns, int64_t end_ns)
{
    (void)site;
    *(double *)seconds += (double)(end_ns - start_ns) * 1e-9;
}

static double least_seconds(const nnc_model *model, nnc_pool *pool, DType dtype, int64_t rows)
{
    Array x = array_allocate((Array){"x", dtype, .rank = 2, .shape = {rows, WIDTH}});
    memset(x.data, 0x2c, x.storage->size); /* untouched pages would all be one */
    Runner *runner = runner_new("measuring the machine's limits", model, pool, (Arrays){&x, 1});
    double least = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        double seconds = 0;
        nnc_context_observe(runner->context, (Observer){add_time, &seconds});
        runner_run(runner);
        least = fmin(least, seconds);
    }
    runner_close(runner);
    blob_release(x.storage);
    return least;
}

/* In rows a second, as the input grows. */
typedef struct {
    double best, last;
} Rates;

static Rates measure_rates(const Runner *like, DType dtype, int64_t columns)
{
    const nnc_model *model = build_trial(like, dtype, columns);
    Rates rates = {0};
    double seconds = 0, enough = columns ? PRODUCT_SECONDS : STREAM_SECONDS;
    for (int64_t rows = FEWEST_ROWS; seconds < enough && rows * WIDTH * (int64_t)sizeof(float) <= MOST_BYTES;
         rows *= GROWTH) {
        seconds = least_seconds(model, like->pool, dtype, rows);
        rates.last = (double)rows / seconds;
        rates.best = fmax(rates.best, rates.last);
    }
    clean_up_now(model);
    return rates;
}

static const Kind *kind_of(const json_t *kernel)
{
    const Kind *kind = &kinds[LENGTH(kinds) - 1];
    while (kind > kinds && strcmp(kind->units, text_at(kernel, "units")) != 0)
        kind--;
    return kind;
}

static double arithmetic_limit(json_t *limits, const Kind *kind, const Runner *runner)
{
    int64_t columns = is_on_gpu(runner->model) ? 2048 : 128; /* a core keeps these weights in its cache */
    if (!json_object_get(limits, kind->key))
        add_members(
            limits, "{s:o}", kind->key,
            number_or_null(measure_rates(runner, kind->dtype, columns).best * 2 * WIDTH * (double)columns));
    return number_at(limits, kind->key);
}

void describe_limits(json_t *result, const Runner *runner)
{
    Rates reading = measure_rates(runner, F32, 0);
    double row_bytes = WIDTH * sizeof(float), bandwidth = reading.last * row_bytes;
    add_members(result, "{s:{s:o, s:o}}", "limits", "memory_bytes_per_s", number_or_null(bandwidth),
                "cache_bytes_per_s", number_or_null(reading.best * row_bytes));
    json_t *limits = json_object_get(result, "limits"), *kernels = json_object_get(result, "kernels");
    arithmetic_limit(limits, &kinds[0], runner);
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        json_t *kernel = json_array_get(kernels, i);
        double compute = number_at(kernel, "flops_per_s") / arithmetic_limit(limits, kind_of(kernel), runner);
        double memory = number_at(kernel, "bytes_per_s") / bandwidth;
        add_members(kernel, "{s:o, s:o, s:s}", "of_compute", number_or_null(compute), "of_memory",
                    number_or_null(memory), "bound", compute > fmin(memory, 1) ? "compute" : "memory");
    }
}
