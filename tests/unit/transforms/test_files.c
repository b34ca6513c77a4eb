/* Runs the cases in tests/passes. Each is written
 *
 *     # case: WHAT IT SHOWS
 *     # run: PASS...
 *     GRAPH
 *     # becomes
 *     GRAPH
 *
 * or ends with "# stays" after the first graph. A pass that quantizes is followed by its format, and then by
 * any patterns for --keep-float. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "ir/text.h"
#include "ir/verify.h"
#include "support/text.h"
#include "tests/unit/transforms/agree.h"
#include "tests/unit/unit.h"
#include "transforms/pipeline.h"

static const char *show(const Graph *graph)
{
    return print_graph(graph, (PrintOptions){.whole_constants = true});
}

/* Ends the text at the marker, and returns what follows it; or NULL. */
static char *split(char *text, const char *marker)
{
    char *found = strstr(text, marker);
    if (!found)
        return NULL;
    *found = '\0';
    return found + strlen(marker);
}

/* Returns the error that the format allows. */
static double run_quantizing(const Pass *pass, Graph *graph, char **words)
{
    static const char *const formats[] = {
        [FP16] = "f16", [BFLOAT16] = "bf16", [INT8] = "static", [INT8_DYNAMIC] = "dynamic"};
    Lossy how = {FP16, .probe = &extremes, .ranges = MINMAX, .word_cost = 1};
    for (const char *wanted = strsep(words, " "); strcmp(formats[how.mode], wanted) != 0;)
        if (++how.mode == LENGTH(formats))
            fail("there is no format '%s'", wanted);
    while (*words)
        PUSH(how.keep_float, strsep(words, " "));
    pass->change(graph, &how);
    return how.mode == FP16 ? 1e-2 : 1e-1;
}

static void run_case(void *text)
{
    char *names = split(text, "\n# run: "), *before = names ? split(names, "\n") : NULL;
    char *after = before ? split(before, "# becomes\n") : NULL;
    if (!after && !(before && split(before, "# stays\n")))
        fail("the case is incomplete");
    Graph *graph = parse_graph(before);
    double tolerance = strstr(before, "f16") ? 2e-3 : 1e-4; /* a pass may drop a rounding */
    for (const char *name; (name = strsep(&names, " "));) {
        const Pass *pass = pass_named(name);
        if (!pass)
            fail("there is no pass '%s'", name);
        if (pass->change)
            tolerance = run_quantizing(pass, graph, &names);
        else
            pass->run(graph);
        verify_graph(graph);
    }
    if (strcmp(show(graph), show(parse_graph(after ? after : before))) != 0)
        fail("the graph became\n%s", show(graph));
    if (!graphs_agree_within(parse_graph(before), graph, tolerance))
        fail("the outputs changed");
    if (!graphs_agree_within(parse_graph(before), optimised(before, 2), tolerance))
        fail("the outputs changed at -O2");
}

static void run_file(const char *path)
{
    const Blob *file = blob_map(path);
    char *next = split(format("%.*s", (int)file->size, (const char *)file->data), "# case: ");
    CU_ASSERT_PTR_NOT_NULL(next);
    while (next) {
        char *text = next;
        next = split(text, "# case: ");
        const char *problem = attempt(run_case, text);
        if (problem)
            fprintf(stderr, "\n%s: %s: %s\n", path, text, problem);
        CU_ASSERT_PTR_NULL(problem);
    }
}

TEST(each_graph_becomes_what_its_file_says)
{
    glob_t files;
    CU_ASSERT_EQUAL(glob(NNC_TESTS_FOLDER "/passes/*.ir", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        run_file(files.gl_pathv[i]);
    globfree(&files);
}
