/* A reduction of many terms to few results has few tasks, and each walks all of memory for one strip of
 * results. So it is done in two steps: blocks of the terms, and then the blocks' results. */
#include "codegen/fields.h"
#include "codegen/primitives.h"
#include "ir/build.h"

enum { MOST_RESULTS = 4096, ENOUGH_TASKS = 64, LEAST_TERMS = 256, LEAST_WORK = 1 << 16 };

/* Terms in a block of one long axis: for a vector of results, and for one result. */
enum { ACROSS_BLOCK = 256, ALONG_BLOCK = 1 << 14 };

/* The terms with their first reduced axis cut into blocks, which become an axis before it. */
static Field in_blocks(Field terms, int axis, int64_t size, Expr *identity)
{
    Expr *length = terms.shape.at[axis];
    Shape shape =
        shape_insert(shape_with(terms.shape, axis, ex_index(size)), axis, ex_ceildiv(length, ex_index(size)));
    Index at = index_over(shape);
    Expr *position = ex_add(ex_times(at.at[axis], size), at.at[axis + 1]);
    Expr *term = field_at(terms, shape_with(shape_remove(at, axis), axis, position));
    return (Field){shape, ex_guard(ex_lt(position, length), term, identity)};
}

Value *split_reduction(const Node *node)
{
    Field result = node->fields.at[RESULT], terms = node->fields.at[SOURCE];
    int kept = result.shape.rank, order[MAX_RANK] = {0};
    int64_t results = likely_value(element_count(result.shape)),
            work = likely_value(element_count(terms.shape));
    if (results > MOST_RESULTS || work < LEAST_WORK || work < results * LEAST_TERMS ||
        terms.shape.rank == MAX_RANK)
        return NULL;
    in_memory_order(terms, order);
    bool across = order[terms.shape.rank - 1] < kept;
    if (!across && (results >= ENOUGH_TASKS || work < results * 4 * ALONG_BLOCK))
        return NULL;
    if (terms.shape.rank == kept + 1)
        terms = in_blocks(terms, kept, across ? ACROSS_BLOCK : ALONG_BLOCK,
                          ex_identity(node->attributes.combine, acc_type(node)));

    /* The blocks go outside the last axis of the results, which the vectors run along. */
    int place = kept ? kept - 1 : 0;
    Shape shape = shape_insert(shape_remove(terms.shape, kept), place, terms.shape.at[kept]);
    Index at = index_over(shape);
    Expr *term = field_at(terms, shape_insert(shape_remove(at, place), kept, at.at[place]));
    Value *partial = reduce_terms(node->attributes.combine, shape_range(shape, 0, kept + 1),
                                  shape_range(shape, kept + 1, shape.rank), term);

    Node *total = node_copy(node);
    at = index_over(shape_range(terms.shape, 0, kept + 1));
    total->fields.at[SOURCE] =
        (Field){shape_range(terms.shape, 0, kept + 1),
                ex_load(partial, shape_insert(shape_remove(at, kept), place, at.at[kept]))};
    return node_finish(total);
}
