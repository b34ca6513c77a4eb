/* What might help, judged by the profile and the goal. */
#include <string.h>

#include "cli/advise/advise.h"
#include "cli/lossy/request.h"
#include "cli/report.h"

/* What bears on less of the time than this is not worth a build. */
#define LEAST_SHARE 0.1

enum { LARGEST_BATCH = 64, BATCH_STEP = 4 };

typedef struct {
    const Study *study;
    CompileOptions base;
    json_t *result;
    Ideas ideas;
    double products, reading; /* shares of the time: in products, and in those that memory bounds */
} Board;

void say_untried(json_t *result, const char *title, const char *reason)
{
    add_members(add_entry(result, "untried"), "{s:s, s:s}", "title", valid_utf8(title), "reason",
                valid_utf8(reason));
}

static bool is_about_time(const Board *board)
{
    return board->study->options->goal == LATENCY || board->study->options->goal == THROUGHPUT;
}

static void read_profile(Board *board)
{
    EACH_ENTRY (kernel, board->study->profile, "kernels") {
        double share = number_at(kernel, "flops") > 0 ? number_at(kernel, "share") : 0;
        board->products += share;
        board->reading += strcmp(text_at(kernel, "bound"), "memory") == 0 ? share : 0;
    }
}

static const char *pinning_flags(const Study *study)
{
    const char *flags = "";
    Table pinned = {0};
    EACH (input, study->inputs) {
        const nnc_port *port = input_named(study->base.model, input.name);
        for (int axis = 0; axis < port->rank; axis++) {
            const nnc_dimension *dimension = port->axes[axis].dimension;
            if (!dimension || table_get(&pinned, dimension) || table_get(&study->varying, dimension))
                continue;
            table_put(&pinned, dimension, &pinned);
            const char *value = format("%s=%lld", dimension->name, (long long)input.shape[axis]);
            flags = joined_flags(flags, format("--dim %s", shell_word(value)));
        }
    }
    return flags;
}

/* A cache grows with each step, so a build for one length would be of no use. */
static void add_interface(Board *board)
{
    const Study *study = board->study;
    const char *states = state_flags(study->base.model), *pins = pinning_flags(study);
    if (study->options->goal == SIZE)
        return;
    if (*states)
        PUSH(board->ideas, (Idea){STATE, "Keep the cache in the context", states, .promise = 1});
    else if (*pins && !nnc_model_state_count(study->base.model))
        PUSH(board->ideas, (Idea){SHAPES, "Pin the dynamic sizes", pins, .promise = 0.5});
}

static void add_rounding(Board *board, const char *title, const char *flags, double share, const char *where)
{
    if (is_about_time(board) && share < LEAST_SHARE)
        say_untried(board->result, title, format("under a tenth of the time is in %s", where));
    else
        PUSH(board->ideas,
             (Idea){NUMBERS, title, flags, .is_lossy = true, .promise = is_about_time(board) ? share : 1});
}

static void add_numbers(Board *board)
{
    static const char products[] = "products", reading[] = "products that wait for memory";
    const CompileOptions *given = &board->study->options->compile;
    bool cuda = board->base.cuda;
    if (is_lossy(&board->base))
        return;
    add_rounding(board, "Store weights in 8 bits", "--quantize int8-weights", board->reading, reading);
    add_rounding(board, "Use float16", "--quantize fp16", cuda ? 1 : board->reading, reading);
    add_rounding(board, "Store weights in 4 bits", "--quantize int4-weights", board->reading, reading);
    if (given->calibrate.count || given->load_calibration)
        add_rounding(board, "Compute in int8, calibrated", "--quantize int8", board->products, products);
    else
        say_untried(board->result, "Compute in int8, calibrated",
                    "it needs typical inputs: give --calibrate DATA");
    if (is_about_time(board))
        add_rounding(board, "Compute in int8, scaled in each run", "--quantize int8-dynamic", board->products,
                     products);
    if (is_about_time(board) && cuda && !board->base.tf32)
        PUSH(board->ideas,
             (Idea){NUMBERS, "Use tensor cores for float32", "--tf32", .promise = board->products});
}

static void add_storage(Board *board)
{
    bool has_winograd = false;
    EACH_ENTRY (kernel, board->study->profile, "kernels")
        has_winograd |= strstr(text_at(kernel, "name"), "winograd") != NULL;
    if (has_winograd)
        PUSH(board->ideas, (Idea){ALGORITHM, "Convolve without Winograd's larger weights",
                                  "--disable fast-convolution", .promise = 2});
    if (board->study->options->goal == SIZE && !board->base.compress)
        PUSH(board->ideas, (Idea){STORAGE, "Compress the weights", "--compress", .promise = 2});
}

/* They need no build, so they come first. */
static void add_threads(Board *board)
{
    int cores = nnc_default_threads(), last = 0;
    for (int threads = cores; threads && !board->base.cuda;
         threads = threads > 4 ? threads / 4 : threads / 2) {
        if (threads != board->study->threads && threads != last)
            PUSH(board->ideas,
                 (Idea){THREADS, format("Use %s", counted(threads, "thread")), "", threads, .promise = 3});
        last = threads;
    }
}

static void add_batches(Board *board)
{
    const Study *study = board->study;
    const nnc_port *port = nnc_model_input(study->base.model, 0);
    const nnc_dimension *dimension = port && port->rank ? port->axes[0].dimension : NULL;
    if (!dimension) {
        say_untried(board->result, "Run batches",
                    "the first input's first axis is fixed: --shape can make it dynamic");
        return;
    }
    int64_t now = study->inputs.at[0].shape[0];
    for (int64_t batch = BATCH_STEP; batch <= LARGEST_BATCH && batch <= dimension->max; batch *= BATCH_STEP)
        if (batch > now)
            PUSH(board->ideas,
                 (Idea){BATCH, format("Run batches of %d", (int)batch), "", .batch = batch, .promise = 2});
}

static void sort_by_promise(Ideas ideas)
{
    for (int i = 1; i < ideas.count; i++) {
        Idea idea = ideas.at[i];
        int at = i;
        for (; at > 0 && ideas.at[at - 1].promise < idea.promise; at--)
            ideas.at[at] = ideas.at[at - 1];
        ideas.at[at] = idea;
    }
}

Ideas gather_ideas(const Study *study, json_t *result)
{
    Board board = {study, parse_flags(&study->options->compile, study->flags), result};
    read_profile(&board);
    if (board.base.pipeline.level < 2)
        PUSH(board.ideas, (Idea){LEVEL, "Optimise", "-O2", .promise = 4});
    add_interface(&board);
    add_numbers(&board);
    (is_about_time(&board) ? add_threads : add_storage)(&board);
    if (study->options->goal == THROUGHPUT)
        add_batches(&board);
    sort_by_promise(board.ideas);
    return board.ideas;
}
