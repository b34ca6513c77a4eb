/* Builders for what must hold, or be found out, at run time. */
#include <string.h>

#include "ir/build.h"
#include "ir/facts.h"
#include "ir/known.h"
#include "ir/text.h"
#include "support/text.h"

/* What a size that depends on data is guessed to be. */
enum { LIKELY_BOUND_VALUE = 64 };

void fail_check(const char *message, Expr *first, Expr *second)
{
    Text text = {0};
    Expr *details[] = {first, second};
    for (int used = 0; *message; message++) {
        if (strncmp(message, "{}", 2) == 0 && used < 2 && details[used]) {
            text_print(&text, "%s", show_expr(details[used++]));
            message++;
        } else {
            text_append(&text, message, 1);
            message += strncmp(message, "{{", 2) == 0;
        }
    }
    fail("%s", text_string(&text));
}

void require_all(Shape shape, Expr *condition, const char *message, Expr *first, Expr *second)
{
    condition = apply_facts(resolve_known(condition));
    if (is_true(condition) || static_count(shape) == 0)
        return;
    first = first ? resolve_known(first) : ex_index(0);
    second = second ? resolve_known(second) : ex_index(0);
    if (is_false(condition) && static_count(shape) > 0)
        fail_check(message, first, second);
    Node *node = node_new(OP_CHECK);
    node->attributes.message = message;
    node_add_field(node, shape, condition);
    node_add_field(node, shape, first);
    node_add_field(node, shape, second);
    node_finish(node);
    if (shape.rank == 0 && node->operands.count == 0) /* others may run after memory is reserved */
        assume(condition);
}

void require(Expr *condition, const char *message, Expr *first, Expr *second)
{
    require_all(NO_AXES, condition, message, first, second);
}

Expr *require_equal(Expr *a, Expr *b, const char *what)
{
    if (a == b)
        return a;
    require(ex_eq(a, b), format("%s differ: {} and {}", what), a, b);
    if (a->size != b->size)
        return a->size < b->size ? a : b;
    return ex_compare(a, b) < 0 ? a : b; /* constants first, then the older symbol */
}

Expr *bind_index(Expr *integer, int64_t low, int64_t high)
{
    Expr *index = apply_facts(ex_cast(INDEX, resolve_known(integer)));
    if (!ex_uses(index, LOAD))
        return index;
    Node *node = node_new(OP_BIND);
    node_add_field(node, NO_AXES, index);
    PUSH(node->symbols, ex_symbol("n", low, high, LIKELY_BOUND_VALUE));
    node_finish(node);
    return node->symbols.at[0];
}
