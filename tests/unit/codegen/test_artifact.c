/* The artifact as a file: its descriptor, its bytes, and what a failure to link leaves. */
#include <stdlib.h>
#include <string.h>

#include "codegen/artifact.h"
#include "codegen/codegen.h"
#include "ir/text.h"
#include "runtime/abi.h"
#include "runtime/nnc.h"
#include "support/file.h"
#include "tests/unit/unit.h"

static const char model_text[] = "symbol n 1..10 likely 4\n"
                                 "input %x \"x\": f32[n, 3]\n"
                                 "%w = const f32[3] {1, 2, 3}\n"
                                 "%y = map f32[n, 3] %x[i0, i1] * %w[i1]\n"
                                 "%flat = reshape f32[n * 3] %y\n"
                                 "output \"y\" %y\n"
                                 "output \"labelled\" %flat axes [\"cells\"]\n"
                                 "output \"flat\" %flat\n"
                                 "metadata \"author\" \"nobody\"\n";

static void compile_to(void *path)
{
    generate_code(parse_graph(model_text), &(CodegenOptions){0}, path);
}

static const char *compiled(void)
{
    const char *path = temporary_file(NULL);
    compile_to((void *)path);
    return path;
}

static bool same_contents(const Blob *a, const Blob *b)
{
    return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

TEST(only_bounded_symbols_bound_a_size)
{
    Expr *small = ex_symbol("small", 0, 1 << 20, 1), *any = ex_symbol("any", 0, INT32_MAX, 1);
    CU_ASSERT_EQUAL(size_bound(ex_index(0)), 0);
    CU_ASSERT_EQUAL(size_bound(ex_times(small, 4)), 4 << 20);
    CU_ASSERT_EQUAL(size_bound(ex_add(small, any)), NNC_ABI_UNBOUNDED);
    CU_ASSERT_EQUAL(size_bound(ex_times(ex_mul(small, small), 128)), NNC_ABI_UNBOUNDED);
}

TEST(the_descriptor_tells_of_the_graph)
{
    nnc_model *model;
    if (nnc_model_load(compiled(), NULL, &model) != NNC_OK)
        fail("%s", nnc_last_error());
    const nnc_port *x = nnc_model_input(model, 0);
    CU_ASSERT(x->max_bytes == 120 && x->axes[1].size == 3);
    const nnc_dimension *n = x->axes[0].dimension;
    CU_ASSERT(n->min == 1 && n->max == 10 && n->likely == 4);
    CU_ASSERT_PTR_EQUAL(nnc_model_output(model, 0)->axes[0].dimension, n);
    CU_ASSERT_STRING_EQUAL(nnc_model_output(model, 0)->axes[0].name, "n");
    CU_ASSERT_STRING_EQUAL(nnc_model_output(model, 1)->axes[0].name, "cells");
    CU_ASSERT_STRING_EQUAL(nnc_model_output(model, 2)->axes[0].name, "n * 3");
    CU_ASSERT_STRING_EQUAL(nnc_model_info(model)->metadata[0].value, "nobody");
    nnc_model_free(model);
}

TEST(the_same_graph_gives_the_same_bytes)
{
    const Blob *first = blob_map(compiled());
    CU_ASSERT(same_contents(first, blob_map(compiled())));
}

static void expect_link_failure(const char *linker, const char *words)
{
    const char *path = temporary_file(NULL);
    write_file(path, "earlier", 7);
    setenv("NNC_LLD", linker, 1);
    const char *failure = attempt(compile_to, (void *)path);
    unsetenv("NNC_LLD");
    CU_ASSERT(failure && strstr(failure, words));
    CU_ASSERT(same_contents(blob_map(path), blob_view("earlier", 7)));
}

TEST(a_bad_linker_leaves_the_earlier_file)
{
    expect_link_failure("/nonexistent/ld.lld", "cannot run the linker /nonexistent/ld.lld");
    expect_link_failure("false", "the linker false failed");
    expect_link_failure("true", "the linker wrote no artifact");
}
