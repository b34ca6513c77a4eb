/* Advice for the terminal. */
#include <stdio.h>
#include <string.h>

#include "cli/advise/advise.h"
#include "cli/atlas/atlas.h"
#include "cli/report.h"

static void print_hot_spots(const json_t *result)
{
    EACH_ENTRY (spot, result, "hot_spots") {
        bool computes = strcmp(text_at(spot, "bound"), "compute") == 0;
        printf("%.0f%% of the time is in %s, at %.0f%% of this machine's %s.\n",
               100 * number_at(spot, "share"), nodes_text(spot),
               100 * number_at(spot, computes ? "of_compute" : "of_memory"),
               computes ? "arithmetic" : "memory bandwidth");
    }
}

static void add_trial(Grid *grid, const char *mark, const json_t *entry)
{
    const json_t *measured = json_object_get(entry, "measured");
    if (measured)
        grid_row(grid, "%s\t%s\t%s\t%s\t%s\t%s", mark, speedup_text(measured),
                 error_text(number_at(measured, "error")), bytes_text(number_at(measured, "artifact_bytes")),
                 bytes_text(number_at(measured, "memory_bytes")), text_at(entry, "title"));
}

static void print_trials(const json_t *result)
{
    Grid grid = {.alignment = "llrrrl"};
    grid_row(&grid, "\tspeed-up\terror\tsize\tmemory\tchange");
    EACH_ENTRY (entry, result, "advice")
        add_trial(&grid, format("%zu.", entry_at + 1), entry);
    EACH_ENTRY (entry, result, "tried")
        add_trial(&grid, text_at(entry, "outcome"), entry);
    if (grid.rows.count == 1)
        return;
    putchar('\n');
    grid_print(&grid);
    double most = number_at(result, "max_error");
    printf("\nSpeed-ups are for each sample, with their 95%% confidence intervals. Memory is weights and "
           "workspace.\n"
           "Errors are on %s%s.\n",
           text_at(result, "error_on"), most >= 0 ? format(", and --max-error allows %g", most) : "");
}

void print_advice(const json_t *result)
{
    const json_t *base = json_object_get(result, "base");
    print_setting(result);
    printf("As given: %s ms, a file of %s, and %s of memory.\n",
           significant(number_at(json_object_get(base, "latency_ms"), "p50")),
           bytes_text(number_at(base, "artifact_bytes")), bytes_text(number_at(base, "memory_bytes")));
    print_hot_spots(result);
    print_trials(result);
    putchar('\n');
    if (!count_at(result, "advice"))
        printf("Nothing that was tried helps with %s.\n", text_at(result, "goal"));
    EACH_ENTRY (entry, result, "advice")
        printf("%zu. %s\n", entry_at + 1, text_at(entry, "command"));
    const char *gap = "\n";
    EACH_ENTRY (entry, result, "tried") {
        if (json_object_get(entry, "failure")) {
            printf("%sFailed: %s: %s\n", gap, text_at(entry, "title"), text_at(entry, "failure"));
            gap = "";
        }
    }
    EACH_ENTRY (entry, result, "untried")
        printf("%sNot tried: %s, since %s.\n", entry_at ? "" : gap, text_at(entry, "title"),
               text_at(entry, "reason"));
}
