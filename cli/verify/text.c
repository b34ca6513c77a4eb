/* A verification for the terminal. */
#include <stdio.h>
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/measure/timing.h"
#include "cli/verify/verify.h"

enum { MOST_OUTPUTS = 10 };

static bool is(const json_t *object, const char *key, const char *value)
{
    return strcmp(text_at(object, key), value) == 0;
}

static const char *difference_text(const json_t *entry)
{
    return is(entry, "kind", "nan")        ? "NaN"
           : is(entry, "kind", "infinity") ? "infinite"
           : is(entry, "kind", "shape")    ? "another shape"
                                           : error_text(number_at(entry, "error"));
}

static const char *remark(const json_t *output)
{
    if (is(output, "kind", "shape"))
        return format("FAILED: %s was expected", shape_text(json_object_get(output, "expected_shape")));
    double odd = number_at(output, "not_finite");
    return format("%s%s", json_is_true(json_object_get(output, "passed")) ? "ok" : "FAILED",
                  odd > 0 ? format(", with %.0f NaN or infinite", odd) : "");
}

static void print_outputs(const json_t *result)
{
    Grid grid = {.alignment = "llrrl"};
    grid_row(&grid, "output\tshape\terror\tlargest difference");
    int hidden = 0;
    EACH_ENTRY (output, result, "outputs") {
        double largest = number_at(output, "largest_difference");
        if (output_at >= MOST_OUTPUTS && json_is_true(json_object_get(output, "passed")))
            hidden++;
        else
            grid_row(&grid, "%s\t%s\t%s\t%s\t%s", text_at(output, "name"),
                     shape_text(json_object_get(output, "shape")), difference_text(output),
                     largest >= 0 ? error_text(largest) : "-", remark(output));
    }
    if (hidden)
        grid_row(&grid, "and %d more\t\t\t\tok", hidden);
    grid_print(&grid);
    if (count_at(result, "unchecked"))
        printf("Nothing was expected of: %s\n", list_text(result, "unchecked"));
}

static const char *place_text(const json_t *found)
{
    if (json_object_get(found, "kernel"))
        return format("%s, in the kernel %s", nodes_text(found), text_at(found, "kernel"));
    if (!*text_at(found, "node"))
        return format("the output '%s'", text_at(found, "value"));
    return format("%s (%s), in its output '%s'", text_at(found, "node"), text_at(found, "type"),
                  text_at(found, "value"));
}

static const char *cause_text(const json_t *result, const json_t *found)
{
    const Pass *pass = pass_named(text_at(found, "pass"));
    if (pass && pass->change)
        return format(
            "the pass %s, which rounds on purpose: allow for it with --tolerance, or try --keep-float",
            pass->name);
    if (pass)
        return format("the pass %s: --disable %s avoids it", pass->name, pass->name);
    if (is(found, "cause", "target"))
        return "the target's own code, since it shows without any pass";
    if (is(found, "cause", "tuning"))
        return "a kernel that -O3 chose: -O2 avoids it";
    if (is(found, "cause", "model"))
        return "no pass, since -O0 differs too: the model does not compute what was expected";
    if (is(found, "cause", "artifact"))
        return format("the artifact, since a fresh build is right%s",
                      json_is_false(json_object_get(result, "same_source"))
                          ? ": it was compiled from another file"
                          : "");
    return format("unknown: %s",
                  *text_at(result, "undiagnosed") ? text_at(result, "undiagnosed") : "it did not show again");
}

static void print_divergence(const json_t *result, const json_t *found)
{
    Grid grid = {.alignment = "ll"};
    grid_row(&grid, "first divergence\t%s", place_text(found));
    if (json_object_get(found, "kind"))
        grid_row(&grid, "error there\t%s", difference_text(found));
    grid_row(&grid, "cause\t%s", cause_text(result, found));
    grid_print(&grid);
}

void print_verification(const json_t *result)
{
    print_setting(result);
    print_outputs(result);
    putchar('\n');
    const json_t *found = json_object_get(result, "first_divergence"),
                 *nan = json_object_get(result, "first_nan");
    if (json_is_object(found))
        print_divergence(result, found);
    else if (json_is_false(json_object_get(result, "same_source")))
        printf("Note: the artifact was compiled from another file.\n");
    if (nan)
        printf("Note: the reference has NaN too, first at %s.\n", place_text(nan));
    if (json_is_false(json_object_get(result, "intact")))
        printf("The artifact's weights are not those that were written.\n");
    if (!json_is_true(json_object_get(result, "passed")))
        return;
    double cases = number_at(result, "cases");
    printf("Passed: within %g of %s%s.\n", number_at(result, "tolerance"), text_at(result, "against"),
           cases > 1 ? format(", the worst of %.0f cases", cases)
           : json_is_true(json_object_get(result, "seeded_inputs")) ? ", on made-up inputs"
                                                                    : "");
}
