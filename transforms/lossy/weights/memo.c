#include "transforms/lossy/weights/memo.h"

#include "ir/build.h"

Memo *memo_for(const Lossy *how, const char *layer)
{
    if (!how->memos)
        return NULL;
    if (!table_get_name(how->memos, layer))
        table_put_name(how->memos, layer, NEW(Memo));
    return table_get_name(how->memos, layer);
}

bool is_filled(const Memo *memo)
{
    return memo && memo->encoded.element;
}

Inputs copy_of_inputs(Inputs inputs, int64_t count)
{
    inputs.mean = duplicate(inputs.mean, (size_t)count, sizeof(double));
    inputs.variance = duplicate(inputs.variance, (size_t)count, sizeof(double));
    inputs.drawn = (Matrix){0};
    return inputs;
}

static Expr *load_from_view(Expr *e, void *unused)
{
    (void)unused;
    return e->op == LOAD ? ex_load(view_of_constant(e->tensor), load_index(e)) : e;
}

Encoded recall_codes(const Memo *memo)
{
    return (Encoded){ex_rewrite(memo->encoded.element, OP_BIT(LOAD), load_from_view, NULL),
                     memo->encoded.lost};
}
