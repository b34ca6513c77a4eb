/* A profile for the terminal: the slowest kernels, then all of them by kind. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/profile/profile.h"
#include "cli/report.h"

enum { MOST_KERNELS = 20, MOST_KINDS = 8 };

typedef struct {
    const char *name;
    const json_t *kernel;
    int count;
    double ms, share;
} Row;

typedef LIST(Row) Rows;

static int by_falling_time(const void *first, const void *second)
{
    const Row *a = first, *b = second;
    return a->ms != b->ms ? (a->ms < b->ms ? 1 : -1) : strcmp(a->name, b->name);
}

/* The first word of its name. */
static const char *kind_of(const json_t *kernel)
{
    const char *name = text_at(kernel, "name");
    return format("%.*s", (int)strcspn(name, "_"), name);
}

/* One for each kernel, or for each kind. */
static Rows sorted_rows(const json_t *kernels, bool by_kind)
{
    Rows rows = {0};
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        const char *name = by_kind ? kind_of(kernel) : text_at(kernel, "name");
        int at = by_kind ? 0 : rows.count;
        while (at < rows.count && strcmp(rows.at[at].name, name) != 0)
            at++;
        if (at == rows.count)
            PUSH(rows, (Row){name, kernel});
        rows.at[at].count++;
        rows.at[at].ms += number_at(kernel, "ms");
        rows.at[at].share += number_at(kernel, "share");
    }
    if (rows.count)
        qsort(rows.at, (size_t)rows.count, sizeof(Row), by_falling_time);
    return rows;
}

static const char *rate_text(const json_t *kernel, const char *rate, const char *share)
{
    if (!(number_at(kernel, rate) > 0) || isnan(number_at(kernel, share)))
        return "-\t-";
    return format("%s\t%.0f%%", significant(number_at(kernel, rate) * 1e-9), 100 * number_at(kernel, share));
}

static Row sum_from(Rows rows, int first)
{
    Row rest = {0};
    for (int i = first; i < rows.count; i++)
        rest = (Row){.count = rest.count + rows.at[i].count,
                     .ms = rest.ms + rows.at[i].ms,
                     .share = rest.share + rows.at[i].share};
    return rest;
}

static void print_kernels(const json_t *kernels)
{
    Rows rows = sorted_rows(kernels, false);
    Grid grid = {.alignment = "rrrrrrll"};
    grid_row(&grid, "ms\tshare\tGFLOP/s\tof limit\tGB/s\tof memory\tkernel\tnodes");
    for (int i = 0; i < rows.count && i < MOST_KERNELS; i++) {
        Row row = rows.at[i];
        double calls = number_at(row.kernel, "calls");
        grid_row(&grid, "%s\t%.1f%%\t%s\t%s\t%s%s\t%s", significant(row.ms), 100 * row.share,
                 rate_text(row.kernel, "flops_per_s", "of_compute"),
                 rate_text(row.kernel, "bytes_per_s", "of_memory"), row.name,
                 calls > 1 ? format(" x%.0f", calls) : "", nodes_text(row.kernel));
    }
    Row rest = sum_from(rows, MOST_KERNELS);
    if (rest.count)
        grid_row(&grid, "%s\t%.1f%%\t\t\t\t\t%d more\t(all are in --json and --html)", significant(rest.ms),
                 100 * rest.share, rest.count);
    grid_print(&grid);
}

static void print_kinds(const json_t *kernels)
{
    Rows rows = sorted_rows(kernels, true);
    Grid grid = {.alignment = "rrrl"};
    grid_row(&grid, "ms\tshare\tkernels\tkind");
    for (int i = 0; i < rows.count && i <= MOST_KINDS; i++) {
        Row row = i < MOST_KINDS ? rows.at[i] : sum_from(rows, i);
        grid_row(&grid, "%s\t%.1f%%\t%d\t%s", significant(row.ms), 100 * row.share, row.count,
                 row.name ? row.name : "(others)");
    }
    grid_print(&grid);
}

static const char *limits_text(const json_t *limits)
{
    static const char *const parts[][3] = {{"flops_per_s", "FLOP/s", ""},
                                           {"integer_ops_per_s", "OP/s", " on bytes"},
                                           {"half_flops_per_s", "FLOP/s", " in 16 bits"},
                                           {"memory_bytes_per_s", "B/s", " from memory"},
                                           {"cache_bytes_per_s", "B/s", " from a cache"}};
    Text text = {0};
    for (int i = 0; i < LENGTH(parts); i++)
        if (!isnan(number_at(limits, parts[i][0])))
            text_print(&text, "%s%s%s", text.size ? ", " : "",
                       quantity_text(number_at(limits, parts[i][0]), parts[i][1]), parts[i][2]);
    return text_string(&text);
}

void print_profile(const json_t *result)
{
    const json_t *kernels = json_object_get(result, "kernels"), *memory = json_object_get(result, "memory");
    print_setting(result);
    if (json_array_size(kernels)) {
        print_kernels(kernels);
        putchar('\n');
        print_kinds(kernels);
        putchar('\n');
    }
    Grid grid = {.alignment = "ll"};
    grid_row(&grid, "time\t%s ms in %zu kernels; %s ms a run when it is not watched",
             significant(number_at(result, "kernel_ms")), json_array_size(kernels),
             significant(number_at(json_object_get(result, "latency_ms"), "p50")));
    grid_row(&grid, "memory\tat most %s alive, in a workspace of %s",
             bytes_text(number_at(memory, "peak_live_bytes")),
             bytes_text(number_at(memory, "workspace_bytes")));
    grid_row(&grid, "limits\t%s", limits_text(json_object_get(result, "limits")));
    grid_print(&grid);
    printf("\nFLOPs are nominal and bytes may come from a cache, so a kernel can pass 100%%.\n");
}
