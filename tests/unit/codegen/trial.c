#include "tests/unit/codegen/trial.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "codegen/cpu/cpu.h"
#include "codegen/tunable.h"
#include "ir/evaluate.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "runtime/nnc.h"
#include "support/file.h"
#include "transforms/pipeline.h"

typedef struct {
    const char *name, *cpu;
    bool dynamic, tuned;
    const char *tiled_like;
} Setting;

static const Setting all_settings[] = {
    {"native", NULL, false, true},
    {"baseline", "x86-64", false, true},
    {"dynamic native", NULL, true, true},
    {"dynamic baseline", "x86-64", true, true},
    {"dynamic plain", NULL, true, false},
    {"AVX2 tiles", NULL, false, true, "x86-64-v3"},
    {"AVX-512 tiles", NULL, false, true, "x86-64-v4"},
    {"NEON tiles", NULL, false, true, "neoverse-n1"},
    {"dynamic AVX2 tiles", NULL, true, true, "x86-64-v3"},
    {"dynamic AVX-512 tiles", NULL, true, true, "x86-64-v4"},
    {"dynamic NEON tiles", NULL, true, true, "neoverse-n1"},
    {"SSSE3 tiles", NULL, false, true, "x86-64-v2"},
    {"AVX-VNNI tiles", NULL, false, true, "alderlake"},
    {"AVX-512 VNNI tiles", NULL, false, true, "cascadelake"},
    {"shared AVX2", "x86-64-v3,x86-64", false, true},
    {"dynamic shared AVX-512", "x86-64-v4,x86-64-v2", true, true},
};

/* What the symbols are in each run. A static graph has only the first two, which differ in their data. */
enum { FULL_SIZES, RANDOM_SIZES, UNIT_SIZES, SOME_LEAST_SIZES, LEAST_SIZES, RUN_COUNT };

typedef struct {
    int64_t low, high;
    Blob *fixed;
} Source;

typedef struct {
    Tensors inputs, wanted;
    const char *refusal;
} Run;

static struct Trial {
    const Setting *setting;
    uint64_t picks, noise;
    Graph *graph;
    Exprs symbols;
    Integers full_sizes;
    LIST(Source) sources; /* for each input */
    LIST(Match) matches;  /* for each output */
    Values results;
    uint64_t fingerprint;
    Sites sites;
} trial;

static int forced_candidate;
static bool may_round_rows;

bool on_cuda(void)
{
    const char *target = getenv("NNC_TEST_TARGET");
    return target && strncmp(target, "cuda", strlen("cuda")) == 0;
}

/* Building. */

int64_t pick(int64_t low, int64_t high)
{
    return random_between(&trial.picks, low, high);
}

Expr *extent_from(int64_t least, int64_t size)
{
    /* Neither a bound nor a wrong guess may change a result. */
    int64_t high = pick(0, 2) ? INT32_MAX : size + 1, likely = pick(0, 3) ? size : least + 1;
    if (!trial.setting->dynamic)
        return ex_index(size);
    PUSH(trial.symbols, ex_symbol(format("n%d", trial.symbols.count), least, high, likely));
    PUSH(trial.full_sizes, size);
    return trial.symbols.at[trial.symbols.count - 1];
}

Expr *extent(int64_t size)
{
    return extent_from(0, size);
}

static Value *add_input(DType dtype, Shape shape, Source source)
{
    PUSH(trial.graph->inputs, (Port){format("in%d", trial.sources.count), dtype, shape});
    PUSH(trial.sources, source);
    return region_param(dtype, shape);
}

static Source usual_source(DType dtype)
{
    return is_float(dtype) ? (Source){-1, 1} : dtype == BOOL ? (Source){0, 1} : (Source){-9, 9};
}

Value *input(DType dtype, Shape shape)
{
    return add_input(dtype, shape, usual_source(dtype));
}

Value *input_between(DType dtype, Shape shape, int64_t low, int64_t high)
{
    return add_input(dtype, shape, (Source){low, high});
}

Value *fixed_input(DType dtype, Shape shape, Blob *data)
{
    return add_input(dtype, shape, (Source){.fixed = data});
}

static Blob *random_data(DType dtype, int64_t count, Source source)
{
    Blob *data = blob_new((size_t)(count * dtype_bytes(dtype)));
    int64_t steps = is_float(dtype) ? 100000 : 1;
    for (int64_t i = 0; i < count; i++) {
        Scalar x = {random_between(&trial.noise, source.low * steps, source.high * steps)};
        if (is_float(dtype))
            x.f = (double)x.i / (double)steps;
        scalar_write(dtype, data->data, i, is_storage(dtype) ? ex_number(dtype, x.f)->constant : x);
    }
    return data;
}

Value *weights(DType dtype, Shape shape)
{
    return constant(dtype, shape, random_data(dtype, static_count(shape), usual_source(dtype)));
}

void expect(const char *name, Value *result, Match match)
{
    PUSH(trial.graph->outputs,
         (Port){format("%s (output %d)", name, trial.results.count), result->dtype, result->shape});
    PUSH(trial.results, result);
    PUSH(trial.matches, match);
}

Expr *element_of(Value *x)
{
    return field_of(x).element;
}

/* What the evaluator says. */

static int64_t size_in_run(int run, int64_t least, int64_t full)
{
    switch (run) {
    case FULL_SIZES: return full;
    case RANDOM_SIZES: return random_between(&trial.noise, least, full);
    case UNIT_SIZES: return least > 1 ? least : 1;
    case SOME_LEAST_SIZES: return random_bits(&trial.noise) % 2 ? least : (least + full) / 2;
    default: return least;
    }
}

static void evaluate_run(void *argument)
{
    Run *run = argument;
    run->wanted = evaluate_graph(trial.graph, run->inputs);
}

static Run prepare_run(int number)
{
    Exprs sizes = {0};
    for (int i = 0; i < trial.symbols.count; i++)
        PUSH(sizes, ex_index(size_in_run(number, trial.symbols.at[i]->low, trial.full_sizes.at[i])));
    Run run = {0};
    for (int i = 0; i < trial.sources.count; i++) {
        Port port = trial.graph->inputs.at[i];
        Source source = trial.sources.at[i];
        for (int axis = 0; axis < port.shape.rank; axis++)
            port.shape.at[axis] = ex_substitute(port.shape.at[axis], sizes.count, trial.symbols.at, sizes.at);
        Blob *data = source.fixed ? source.fixed : random_data(port.dtype, static_count(port.shape), source);
        PUSH(run.inputs, (Tensor){port.dtype, port.shape, data});
    }
    run.refusal = attempt(evaluate_run, &run);
    return run;
}

/* Running the code. */

static void unmap(void *argument)
{
    const Blob *pages = argument;
    munmap(pages->data, pages->size);
}

/* Filled with what is NaN as a float, to show elements that were never written. */
static void *fenced_memory(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page;
    char *start = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + room, page, PROT_NONE) != 0)
        fail("cannot map %zu bytes", size);
    defer(unmap, blob_view(start, room + page));
    memset(start, 0xff, room);
    return start + room - size;
}

static void *fenced_output(void *user, size_t index, const nnc_tensor *output)
{
    (void)user, (void)index;
    return fenced_memory((size_t)nnc_tensor_bytes(output));
}

/* The outputs, or NULL if the run failed. */
static nnc_tensor *execute(nnc_context *context, Tensors tensors)
{
    nnc_tensor *inputs = NEW_ARRAY(nnc_tensor, tensors.count);
    nnc_tensor *outputs = NEW_ARRAY(nnc_tensor, trial.results.count);
    for (int i = 0; i < tensors.count; i++) {
        Tensor tensor = tensors.at[i];
        inputs[i] = (nnc_tensor){tensor.dtype, tensor.shape.rank, .data = fenced_memory(tensor.data->size)};
        for (int axis = 0; axis < tensor.shape.rank; axis++)
            inputs[i].shape[axis] = tensor.shape.at[axis]->constant.i;
        if (tensor.data->size)
            memcpy(inputs[i].data, tensor.data->data, tensor.data->size);
    }
    nnc_run_options options = {sizeof options, fenced_output};
    nnc_status status =
        nnc_run(context, inputs, (size_t)tensors.count, outputs, (size_t)trial.results.count, &options);
    return status == NNC_OK ? outputs : NULL;
}

static void free_model(void *model)
{
    nnc_model_free(model);
}

static void free_context(void *context)
{
    nnc_context_free(context);
}

static nnc_model *compile(void)
{
    const char *context = set_failure_context(trial.setting->name);
    bool tuned = trial.setting->tuned;
    if (tuned)
        run_pipeline(trial.graph, &(PipelineOptions){.level = 2});
    CodegenOptions options = {.cpu = trial.setting->cpu,
                              .tiled_like = trial.setting->tiled_like,
                              .cuda = on_cuda(),
                              .architectures = trial.setting->cpu ? "sm_75" : NULL,
                              .tuned_kernels = tuned,
                              .reuse_memory = tuned,
                              .fast_convolution = tuned,
                              .sparse_kernels = tuned,
                              .may_round_rows = may_round_rows};
    const char *path = temporary_file(NULL);
    Tunables tunables = find_tunables(trial.graph, &options);
    EACH (tunable, tunables)
        if (tunable.candidates >> forced_candidate & 1)
            tunable.node->attributes.candidate = forced_candidate;
    trial.sites = generate_code(trial.graph, &options, path).sites;
    EACH (site, trial.sites)
        trial.fingerprint = hash_combine(trial.fingerprint, kernel_fingerprint(site.kernel));
    nnc_model *model;
    if (nnc_model_load(path, NULL, &model) != NNC_OK)
        fail("%s", nnc_last_error());
    defer(free_model, model);
    set_failure_context(context);
    return model;
}

static nnc_context *context_for(const nnc_model *model, int threads)
{
    nnc_context *context;
    if (nnc_context_create(model, &(nnc_context_options){sizeof(nnc_context_options), .threads = threads},
                           &context) != NNC_OK)
        fail("%s", nnc_last_error());
    defer(free_context, context);
    return context;
}

/* Comparing. */

static double number_at(DType dtype, const void *data, int64_t position)
{
    Scalar x = scalar_read(dtype, data, position);
    return is_storage(dtype) ? ex_cast(F64, ex_constant(dtype, x))->constant.f : x.f;
}

static double largest_finite(Tensor tensor)
{
    double largest = 0;
    for (int64_t i = 0, count = static_count(tensor.shape); i < count; i++) {
        double x = fabs(number_at(tensor.dtype, tensor.data->data, i));
        largest = isfinite(x) && x > largest ? x : largest;
    }
    return largest;
}

static bool numbers_match(double got, double wanted, Match match, DType dtype, double largest)
{
    if (isnan(wanted) || isnan(got))
        return isnan(wanted) && isnan(got);
    if (got == wanted)
        return match != EXACT || !signbit(got) == !signbit(wanted);
    if (got == 0 && fabs(wanted) < (dtype == F64 ? DBL_MIN : FLT_MIN))
        return true;
    if (match == EXACT || isinf(wanted))
        return false;
    double tolerance = dtype == F64        ? 1e-12
                       : is_storage(dtype) ? 1e-2
                       : match == CLOSE    ? 1e-6
                       : may_round_rows    ? 1e-4
                                           : 2e-5;
    return fabs(got - wanted) <= tolerance * (1 + (match == CLOSE ? fabs(wanted) : largest));
}

/* The first difference, or NULL. */
static const char *difference(const nnc_tensor *got, Tensor wanted, Match match)
{
    Shape shape = static_shape(got->rank, got->shape);
    if (!same_shape(shape, wanted.shape))
        return format("has the shape %s", show_shape(shape));
    DType dtype = wanted.dtype;
    double largest = is_float(dtype) ? largest_finite(wanted) : 0;
    for (int64_t i = 0, count = static_count(shape); i < count; i++) {
        if (is_float(dtype)) {
            double a = number_at(dtype, got->data, i), b = number_at(dtype, wanted.data->data, i);
            if (!numbers_match(a, b, match, dtype, largest))
                return format("has %.9g for %.9g at %" PRId64, a, b, i);
        } else {
            DType raw = dtype == BOOL ? U8 : dtype;
            int64_t a = scalar_read(raw, got->data, i).i, b = scalar_read(raw, wanted.data->data, i).i;
            if (a != b)
                return format("has %" PRId64 " for %" PRId64 " at %" PRId64, a, b, i);
        }
    }
    return NULL;
}

static void report(int run, const char *subject, const char *problem)
{
    const char *message =
        problem ? format("%s, run %d: %s %s", trial.setting->name, run, subject, problem) : "";
    CU_assertImplementation(!problem, __LINE__, message, __FILE__, "", CU_FALSE);
}

static void check_run(int number, const Run *run, nnc_context *alone, nnc_context *threaded)
{
    const nnc_tensor *got = execute(alone, run->inputs);
    if (run->refusal) {
        bool agrees = !got && strstr(nnc_last_error(), run->refusal);
        report(number, run->refusal,
               agrees ? NULL : format("is not what the code says: %s", got ? "" : nnc_last_error()));
        return;
    }
    const nnc_tensor *again = got && !on_cuda() ? execute(threaded, run->inputs) : got;
    if (!again) {
        report(number, "fails:", nnc_last_error());
        return;
    }
    for (int i = 0; i < run->wanted.count; i++) {
        Tensor wanted = run->wanted.at[i];
        const char *problem = difference(&got[i], wanted, trial.matches.at[i]);
        if (!problem && memcmp(got[i].data, again[i].data, (size_t)nnc_tensor_bytes(&got[i])) != 0)
            problem = "depends on the number of threads";
        report(number, format("%s %s", trial.graph->outputs.at[i].name, show_shape(wanted.shape)), problem);
    }
}

static int run_trial(void (*add_cases)(void), const Setting *setting)
{
    trial = (struct Trial){.setting = setting, .picks = 1, .noise = 2, .graph = NEW(Graph)};
    *cursor() = (Cursor){0};
    trial.graph->body = region_open();
    add_cases();
    region_close(trial.results);
    verify_graph(trial.graph);

    /* The evaluator goes first, since compiling changes the graph. */
    Run runs[RUN_COUNT];
    int count = setting->dynamic ? RUN_COUNT : UNIT_SIZES, refusals = 0;
    for (int i = 0; i < count; i++)
        runs[i] = prepare_run(i);
    const nnc_model *model = compile();
    nnc_context *alone = context_for(model, 1), *threaded = context_for(model, 3);
    for (int i = 0; i < count; i++) {
        check_run(i, &runs[i], alone, threaded);
        refusals += runs[i].refusal != NULL;
    }
    return refusals;
}

static bool is_wanted(const Setting *setting)
{
    if (!setting->tiled_like)
        return true;
    if (on_cuda())
        return false;
    Cpu other = cpu_named(setting->tiled_like), native = cpu_named(NULL);
    bool is_native = strcmp(other.baseline, native.baseline) == 0 && other.bytes == native.bytes;
    return !is_native && (!setting->dynamic || getenv("NNC_TEST_FULL"));
}

int run_trials(void (*add_cases)(void), int settings)
{
    int refusals = 0;
    for (int i = 0; i < LENGTH(all_settings); i++) {
#ifndef __x86_64__
        if (all_settings[i].cpu)
            continue;
#endif
        if (settings >> i & 1 && is_wanted(&all_settings[i]))
            refusals += run_trial(add_cases, &all_settings[i]);
    }
    return refusals;
}

uint64_t run_candidate_trials(void (*add_cases)(void), int settings, int candidate)
{
    forced_candidate = candidate;
    CU_ASSERT_EQUAL(run_trials(add_cases, settings), 0);
    forced_candidate = 0;
    return trial.fingerprint;
}

int run_rounding_trials(void (*add_cases)(void), int settings)
{
    may_round_rows = true;
    int refusals = run_trials(add_cases, settings);
    may_round_rows = false;
    return refusals;
}

int launches_of(const char *kernel)
{
    int count = 0;
    EACH (site, trial.sites)
        count += strcmp(site.kernel->name, kernel) == 0;
    return count;
}

int kernels_with(const char *text)
{
    int count = 0;
    EACH (site, trial.sites)
        count += site.kernel->device && strstr(site.kernel->device->members, text);
    return count;
}
