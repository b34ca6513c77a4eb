/* Some sizes follow from others, as the length of a decoder's mask does. A check says so, or an output whose
 * axis has the same name, or failing those the name itself, such as "past + seq". */
#include "frontend/likely_sizes.h"

#include <string.h>

#include "frontend/options.h"
#include "support/text.h"

typedef struct {
    Exprs symbols; /* of the inputs */
    const Table *named;
} Sizes;

static Expr *apply_usual(Expr *e, void *unused)
{
    (void)unused;
    return e->op == SYMBOL && e->symbol->usual ? e->symbol->usual : e;
}

/* Records that `symbol` is `sum`, if that adds other sizes of the inputs, each once, and an integer. */
static void tie(Sizes sizes, Expr *symbol, Expr *sum)
{
    if (symbol->symbol->usual || exprs_position(sizes.symbols, symbol) < 0)
        return;
    Expr *rest = sum = ex_rewrite(sum, OP_BIT(SYMBOL), apply_usual, NULL);
    Exprs addends = ex_find(sum, SYMBOL);
    EACH (addend, addends) {
        if (addend == symbol || exprs_position(sizes.symbols, addend) < 0)
            return;
        rest = ex_sub(rest, addend);
    }
    EACH (other, sizes.symbols)
        if (other->symbol->usual && exprs_position(ex_find(other->symbol->usual, SYMBOL), symbol) >= 0)
            return;
    if (is_constant(rest))
        symbol->symbol->usual = sum;
}

/* Sizes that are compared are taken to be equal, although broadcasting would let one be 1. So are a size and
 * the extent of the positions that must lie below it. The later input follows the earlier. */
static void tie_by_check(Sizes sizes, Expr *condition)
{
    if (condition->op == AND || condition->op == OR) {
        for (int i = 0; i < condition->count; i++)
            tie_by_check(sizes, condition->args[i]);
    } else if (condition->op == LT && condition->args[0]->op == VARIABLE) {
        Expr *extent = condition->args[0]->extent, *limit = condition->args[1];
        if (limit->op == SYMBOL && !is_constant(extent))
            tie(sizes, limit, extent);
    } else if (condition->op == EQ && condition->args[0]->dtype == INDEX) {
        Expr *difference = ex_sub(condition->args[0], condition->args[1]);
        Exprs symbols = ex_find(difference, SYMBOL);
        for (int i = symbols.count - 1; i >= 0 && symbols.count > 1; i--) {
            tie(sizes, symbols.at[i], ex_sub(symbols.at[i], difference));
            tie(sizes, symbols.at[i], ex_add(symbols.at[i], difference));
        }
    }
}

static void tie_by_output(Sizes sizes, const Port *port)
{
    for (int axis = 0; axis < port->shape.rank; axis++) {
        Expr *namesake = port->axis_names[axis] ? table_get_name(sizes.named, port->axis_names[axis]) : NULL;
        if (namesake && namesake->op == SYMBOL && !is_constant(port->shape.at[axis]))
            tie(sizes, namesake, port->shape.at[axis]);
    }
}

static void tie_by_name(Sizes sizes, Expr *symbol)
{
    if (!strchr(symbol->symbol->name, '+'))
        return;
    Expr *sum = ex_index(0);
    for (char *rest = format("%s", symbol->symbol->name); rest;) {
        char *word = strsep(&rest, "+");
        word += strspn(word, " ");
        for (char *end = strchr(word, '\0'); end > word && end[-1] == ' ';)
            *--end = '\0';
        Expr *term = table_get_name(sizes.named, word);
        int64_t number;
        if (!term && !(parse_integer(word, &number) && number >= 0 && number <= INT32_MAX))
            return;
        sum = ex_add(sum, term ? term : ex_index(number));
    }
    tie(sizes, symbol, sum);
}

void revise_likely_sizes(const Model *model)
{
    const Graph *graph = model->graph;
    Sizes sizes = {.named = &model->named_sizes};
    EACH (port, graph->inputs)
        for (int axis = 0; axis < port.shape.rank; axis++)
            ex_collect(port.shape.at[axis], SYMBOL, &sizes.symbols);
    EACH (node, graph->body->nodes)
        if (node->op == OP_CHECK && node->operands.count == 0)
            tie_by_check(sizes, node->fields.at[0].element);
    EACH (port, graph->outputs)
        tie_by_output(sizes, &port);
    EACH (symbol, sizes.symbols)
        tie_by_name(sizes, symbol);
    EACH (symbol, sizes.symbols)
        if (symbol->symbol->usual)
            symbol->symbol->likely =
                likely_value(ex_clamp(symbol->symbol->usual, ex_index(symbol->low), ex_index(symbol->high)));
}
