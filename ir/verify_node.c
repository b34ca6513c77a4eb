/* What each operation needs of its node: see the table in ir/graph.h. */
#include "ir/text.h"
#include "ir/verify.h"

static bool sizes_differ(Expr *a, Expr *b)
{
    return a != b && is_false(ex_eq(a, b));
}

bool shapes_differ(Shape a, Shape b)
{
    for (int axis = 0; axis < a.rank && a.rank == b.rank; axis++)
        if (sizes_differ(a.at[axis], b.at[axis]))
            return true;
    return a.rank != b.rank;
}

static void expect(bool holds, const char *what)
{
    if (!holds)
        fail("expected %s", what);
}

static void expect_count(const char *what, int count, int wanted)
{
    if (count != wanted)
        fail("the number of %s is %d, not %d", what, count, wanted);
}

static Shape shape_of(const Node *node, int field)
{
    return node->fields.at[field].shape;
}

static DType input_type(const Node *node)
{
    return node->fields.at[SOURCE].element->dtype;
}

static void expect_field(const Node *node, int number, DType dtype, Shape shape)
{
    const Field *field = &node->fields.at[number];
    if (field->element->dtype != dtype || shapes_differ(field->shape, shape))
        fail("field %d is %s%s, not %s%s", number, dtype_name(field->element->dtype),
             show_shape(field->shape), dtype_name(dtype), show_shape(shape));
}

static void expect_input(const Node *node, int number, Shape shape)
{
    expect_field(node, number, input_type(node), shape);
}

/* The size of a field's axis, counted from the last, which is 1. */
static Expr *from_end(const Node *node, int field, int distance)
{
    const Shape *shape = &node->fields.at[field].shape;
    if (shape->rank < distance)
        fail("field %d has too few axes", field);
    return shape->at[shape->rank - distance];
}

static void expect_arithmetic(const Node *node, ScalarOp op)
{
    DType dtype = input_type(node);
    if (is_storage(dtype) || !(scalar_ops[op].kinds & 1 << dtype_info(dtype)->kind))
        fail("%s cannot compute in type %s", ops[node->op].name, dtype_name(dtype));
}

static void expect_combine(const Node *node)
{
    ScalarOp op = node->attributes.combine;
    expect(op == ADD || op == MUL || op == MIN || op == MAX || op == AND || op == OR,
           "add, mul, min, max, and or or to combine with");
    expect_arithmetic(node, op);
}

static void verify_reduce(const Node *node)
{
    Shape result = shape_of(node, RESULT), term = shape_of(node, SOURCE);
    expect(term.rank >= result.rank && !shapes_differ(shape_range(term, 0, result.rank), result),
           "the term's first axes to be the result's");
    expect_combine(node);
}

static void verify_rows(const Node *node)
{
    expect(shape_of(node, RESULT).rank > 0, "an axis to work along");
    Shape rows = shape_of(node, RESULT), source = shape_of(node, SOURCE);
    if (node->op == OP_SORT && source.rank == rows.rank) {
        expect(!is_true(ex_lt(shape_last(source), shape_last(rows))), "no more results than keys");
        rows.at[rows.rank - 1] = shape_last(source);
    }
    expect_input(node, SOURCE, rows);
    if (node->op == OP_SCAN)
        expect_combine(node);
    else
        expect_arithmetic(node, node->op == OP_SORT ? LT : SQRT);
}

static void verify_scatter(const Node *node)
{
    expect_input(node, SCATTER_BASE, shape_of(node, RESULT));
    expect_input(node, SCATTER_UPDATE, shape_of(node, SCATTER_UPDATE));
    expect_field(node, SCATTER_POSITION, INDEX, shape_of(node, SCATTER_UPDATE));
    if (node->attributes.combine != CONSTANT)
        expect_combine(node);
}

static void verify_concat(const Node *node)
{
    Shape shape = shape_of(node, RESULT);
    int axis = node->attributes.axis;
    expect(axis >= 0 && axis < shape.rank, "an axis of the result to join along");
    Expr *total = ex_index(0);
    for (int part = SOURCE; part < node->fields.count; part++) {
        Expr *size = from_end(node, part, shape.rank - axis);
        expect_input(node, part, shape_with(shape, axis, size));
        total = ex_add(total, size);
    }
    expect(!sizes_differ(total, shape.at[axis]), "the parts to add up to the result");
}

static void verify_product(const Node *node, int result, int left, int right)
{
    Expr *rows = from_end(node, result, 2), *columns = from_end(node, result, 1);
    Expr *depth = from_end(node, left, 1);
    Shape batch = shape_range(shape_of(node, result), 0, shape_of(node, result).rank - 2);
    expect_input(node, left, shape_join(batch, TUPLE(rows, depth)));
    expect_input(node, right, shape_join(batch, TUPLE(depth, columns)));
    expect_arithmetic(node, MUL);
}

static void verify_attention(const Node *node)
{
    verify_product(node, SCORE, QUERY, KEY);
    expect_input(node, SCORE, shape_of(node, WEIGHT));
    verify_product(node, RESULT, WEIGHT, VALUES);
    expect_arithmetic(node, EXP);
}

static void verify_conv(const Node *node)
{
    const Attributes *how = &node->attributes;
    Shape x = shape_of(node, LEFT), w = shape_of(node, RIGHT), result = x;
    int space = x.rank - 2;
    expect(space >= 1 && space <= MAX_WINDOW_RANK && w.rank == x.rank, "an input and weights of one rank");
    expect(how->groups >= 1 && !sizes_differ(ex_mod(shape_last(w), ex_index(how->groups)), ex_index(0)),
           "groups that divide the filters");
    for (int k = 0; k < space; k++) {
        expect(how->strides[k] >= 1 && how->dilations[k] >= 1, "a stride and a dilation for each axis");
        Expr *reach = ex_plus(ex_times(ex_plus(w.at[k], -1), how->dilations[k]), 1);
        result.at[k + 1] = ex_plus(ex_floordiv(ex_sub(x.at[k + 1], reach), ex_index(how->strides[k])), 1);
    }
    expect_input(node, LEFT, shape_with(x, space + 1, ex_times(w.at[space], how->groups)));
    expect_input(node, RIGHT, w);
    expect_field(node, RESULT, node->results.at[0]->dtype, shape_with(result, space + 1, shape_last(w)));
    expect_arithmetic(node, MUL);
}

static void verify_constant(const Node *node)
{
    const Value *value = node->results.at[0];
    int64_t count = static_count(value->shape);
    const Blob *data = node->attributes.data;
    expect(count >= 0 && data && data->size == (size_t)(count * dtype_bytes(value->dtype)),
           "a static shape, and as many bytes as it takes");
}

static void verify_reshape(const Node *node)
{
    const Value *x = node->arguments.at[0], *result = node->results.at[0];
    expect(x->dtype == result->dtype && !sizes_differ(element_count(x->shape), element_count(result->shape)),
           "the same type and number of elements");
}

static void verify_check(const Node *node)
{
    for (int i = 0; i < node->fields.count; i++)
        expect_field(node, i, i == 0 ? BOOL : INDEX, shape_of(node, 0));
    expect(node->attributes.message, "a message");
}

/* A size of `to` that is one of the node's symbols follows whatever arrives. */
static void expect_flow(const Node *node, const Value *from, DType dtype, Shape to)
{
    Shape fixed = to;
    for (int axis = 0; axis < to.rank && axis < from->shape.rank; axis++)
        if (exprs_position(node->symbols, to.at[axis]) >= 0)
            fixed.at[axis] = from->shape.at[axis];
    if (from->dtype != dtype || shapes_differ(from->shape, fixed))
        fail("%s%s cannot become %s%s", dtype_name(from->dtype), show_shape(from->shape), dtype_name(dtype),
             show_shape(to));
}

static void verify_if(const Node *node)
{
    expect_field(node, 0, BOOL, NO_AXES);
    EACH (region, node->regions) {
        expect_count("params", region->params.count, 0);
        expect_count("a branch's results", region->results.count, node->results.count);
        for (int i = 0; i < node->results.count; i++)
            expect_flow(node, region->results.at[i], node->results.at[i]->dtype, node->results.at[i]->shape);
    }
}

static void verify_loop(const Node *node)
{
    const Region *body = node->regions.at[0];
    int carried = node->arguments.count;
    expect_field(node, 0, INDEX, NO_AXES);
    expect_count("params", body->params.count, carried);
    expect_count("the body's results", body->results.count, node->results.count);
    expect(node->results.count >= carried, "a result for each carried value");
    expect(node->symbols.count > 0, "a symbol for the iteration");
    if (node->attributes.conditional)
        expect(carried > 0 && body->params.at[0]->dtype == BOOL && body->params.at[0]->shape.rank == 0,
               "a scalar bool to be carried first");
    for (int i = 0; i < carried; i++) {
        const Value *param = body->params.at[i], *result = node->results.at[i];
        expect_flow(node, node->arguments.at[i], param->dtype, param->shape);
        expect_flow(node, body->results.at[i], param->dtype, param->shape);
        expect_flow(node, param, result->dtype, result->shape);
    }
    for (int i = carried; i < node->results.count; i++) {
        const Value *stack = node->results.at[i];
        expect(stack->shape.rank > 0, "an axis to stack along");
        expect_flow(node, body->results.at[i], stack->dtype, shape_remove(stack->shape, 0));
    }
}

static void verify_counts(const Node *node)
{
    Op op = node->op;
    if (ops[op].fields >= 0)
        expect_count("fields", node->fields.count, ops[op].fields);
    else
        expect(node->fields.count > SOURCE, "a field besides the result");
    expect_count("regions", node->regions.count, op == OP_IF ? 2 : op == OP_LOOP);
    if (op != OP_LOOP)
        expect_count("arguments", node->arguments.count, op == OP_RESHAPE);
    if (!node->regions.count) {
        expect_count("results", node->results.count, !has_property(node, HAS_EFFECT));
        expect_count("symbols", node->symbols.count, op == OP_BIND);
    }
}

void verify_node(const Node *node)
{
    verify_counts(node);
    if (has_property(node, COMPUTES)) {
        const Field *field = &node->fields.at[RESULT];
        const Value *result = node->results.at[0];
        expect(result->dtype == field->element->dtype && same_shape(result->shape, field->shape),
               "the result to have the type and shape of its field");
    }
    switch (node->op) {
    case OP_CONST: verify_constant(node); break;
    case OP_REDUCE: verify_reduce(node); break;
    case OP_SCAN:
    case OP_SORT:
    case OP_SOFTMAX:
    case OP_NORM: verify_rows(node); break;
    case OP_SCATTER: verify_scatter(node); break;
    case OP_CONCAT: verify_concat(node); break;
    case OP_MATMUL: verify_product(node, RESULT, LEFT, RIGHT); break;
    case OP_CONV: verify_conv(node); break;
    case OP_ATTENTION: verify_attention(node); break;
    case OP_RESHAPE: verify_reshape(node); break;
    case OP_CHECK: verify_check(node); break;
    case OP_BIND: expect_field(node, 0, INDEX, NO_AXES); break;
    case OP_IF: verify_if(node); break;
    case OP_LOOP: verify_loop(node); break;
    default: break;
    }
}
