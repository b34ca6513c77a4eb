/* Finds attention: a matmul, a softmax and a matmul, with any elementwise work between them that nothing else
 * needs. That work becomes the score and weight expressions, so scales, masks and biases need no patterns. */
#include <math.h>

#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"

enum { MAX_MEMBERS = 24, MAX_SIZE = 400, MAX_SCALE_EXPONENT = 8 };

/* The nodes that the attention would replace. The first is the last matmul. */
typedef struct {
    Node *at[MAX_MEMBERS];
    int count;
} Members;

static bool is_private(const Members *members, const Value *value)
{
    int uses = 0;
    for (int i = 0; i < members->count; i++)
        EACH (operand, members->at[i]->operands)
            uses += operand == value;
    return uses == value->uses && value->node->region == members->at[0]->region &&
           members->count < MAX_MEMBERS;
}

/* The only load of a private result of `op` that is as large as the field; or NULL. */
static Expr *private_load(const Members *members, Field field, Op op)
{
    Exprs loads = ex_find(field.element, LOAD);
    EACH (load, loads)
        if (load->tensor->node->op == op && is_private(members, load->tensor) &&
            element_count(load->tensor->shape) == element_count(field.shape) &&
            loads_of(field.element, load->tensor).count == 1)
            return load;
    return NULL;
}

/* Whether the load takes whole matrices as they are. The batch axes may have been reshaped. */
static bool keeps_matrices(Expr *load, Shape shape)
{
    int batch = load->count - 2;
    if (batch < 0)
        return false;
    Index matrix = shape_range(index_over(shape), shape.rank - 2, shape.rank);
    for (int axis = 0; axis < batch; axis++)
        if (depends_on(load->args[axis], matrix.at[0]) || depends_on(load->args[axis], matrix.at[1]))
            return false;
    return same_shape(shape_range(load_index(load), batch, batch + 2), matrix) &&
           same_shape(shape_range(load->tensor->shape, batch, batch + 2),
                      shape_range(shape, shape.rank - 2, shape.rank));
}

/* Whether the node gives its float32 result as it is, or only rounds it to 16 bits. */
static bool only_stores(Expr *load)
{
    const Node *node = load->tensor->node;
    return (load->dtype == F32 || is_half(load->dtype)) &&
           node->fields.at[RESULT].element == ex_cast(load->dtype, ex_acc(F32));
}

/* Substitutes private maps into the field until it loads from `op`. Returns that load, or NULL. */
static Expr *trace(Members *members, Field *field, Op op)
{
    while (field->element->size <= MAX_SIZE) {
        Expr *load = private_load(members, *field, op);
        if (load) {
            members->at[members->count++] = load->tensor->node;
            return only_stores(load) && keeps_matrices(load, field->shape) ? load : NULL;
        }
        load = private_load(members, *field, OP_RESHAPE);
        load = load ? load : private_load(members, *field, OP_MAP);
        if (!load)
            break;
        members->at[members->count++] = load->tensor->node;
        field->element = ex_replace(field->element, load, look_through(load));
    }
    return NULL;
}

/* Adds an operand of the first matmul, restated over the batch axes of the second. */
static void add_factor(Node *attention, Expr *product, int side)
{
    Field factor = product->tensor->node->fields.at[side];
    Shape result = attention->fields.at[RESULT].shape;
    int from = product->count - 2, to = result.rank - 2;
    Shape shape = shape_join(shape_range(result, 0, to), shape_range(factor.shape, from, from + 2));
    Index batch = shape_range(load_index(product), 0, from), variables = index_over(shape);
    for (int axis = 0; axis < from; axis++)
        batch.at[axis] = ex_at(batch.at[axis], variables);
    node_add_field(attention, shape, field_at(factor, shape_join(batch, shape_range(variables, to, to + 2))));
}

/* The element as a strided load times a constant, where maps that nothing else needs make it that; or
 * NULL. */
static Expr *as_scaled_load(Expr *e, const Region *region)
{
    for (int i = 0;
         i < MAX_MEMBERS && e->op == LOAD && e->tensor->uses <= 1 && e->tensor->node->region == region; i++)
        e = look_through(e);
    bool is_scaled = e->op == MUL && is_constant(e->args[1]) && is_strided_load(e->args[0]);
    return is_scaled && fabs(log2(fabs(constant_value(e->args[1])))) < MAX_SCALE_EXPONENT ? e : NULL;
}

static bool is_cache(const Value *value)
{
    while (value->node->op == OP_RESHAPE ||
           (value->node->op == OP_MAP && value->node->fields.at[RESULT].element->op == LOAD))
        value = value->node->op == OP_MAP ? value->node->fields.at[RESULT].element->tensor
                                          : value->node->arguments.at[0];
    return value->node->op == OP_CONCAT || value->node->op == OP_PARAM;
}

/* PyTorch scales both queries and keys. No weights can absorb the scale of a cache, so then both move to the
 * scores, and the operands are read as they lie. Returns the product of the two. */
static double take_scales(Node *attention)
{
    Expr *keys = as_scaled_load(attention->fields.at[KEY].element, attention->region);
    if (!keys || !is_cache(keys->args[0]->tensor))
        return 1;
    double scale = 1;
    for (int field = QUERY; field <= KEY; field++) {
        Expr *scaled = as_scaled_load(attention->fields.at[field].element, attention->region);
        if (scaled) {
            attention->fields.at[field].element = scaled->args[0];
            scale *= constant_value(scaled->args[1]);
        }
    }
    return scale;
}

/* A division for every score costs as much as its exponential. */
static Expr *multiply_by_reciprocal(Expr *e, void *unused)
{
    (void)unused;
    bool is_scale = e->op == DIV && e->dtype == F32 && is_constant(e->args[1]) &&
                    isnormal((float)(1 / constant_value(e->args[1])));
    return is_scale ? ex_mul(e->args[0], ex_number(F32, 1 / constant_value(e->args[1]))) : e;
}

/* The float32 that was rounded to give this. */
static Expr *before_rounding(Expr *half)
{
    if (half->op == SELECT || half->op == GUARD)
        return ex_ternary(half->op, half->args[0], before_rounding(half->args[1]),
                          before_rounding(half->args[2]));
    return half->op == CAST ? half->args[0] : ex_cast(F32, half);
}

static Expr *skip_rounding(Expr *e, void *unused)
{
    (void)unused;
    return e->op == CAST && is_half(e->args[0]->dtype) && ex_uses(e, ACC) ? before_rounding(e->args[0]) : e;
}

/* The element with `acc` for the load. Scores and weights are no longer stored, so a model that computes in
 * 16 bits need not round them after each step. */
static Expr *in_terms_of_acc(Expr *element, Expr *load, bool in_half)
{
    element = ex_replace(element, load, ex_cast(load->dtype, ex_acc(F32)));
    return in_half ? ex_rewrite(element, OP_BIT(CAST), skip_rounding, NULL) : element;
}

Value *recognise_attention(Node *node, void *unused)
{
    (void)unused;
    if (node->op != OP_MATMUL || acc_type(node) != F32)
        return NULL;
    Members members = {{node}, 1};
    Field weight = node->fields.at[LEFT];
    Expr *softmax = trace(&members, &weight, OP_SOFTMAX);
    if (!softmax)
        return NULL;
    Field score = {weight.shape, field_at(softmax->tensor->node->fields.at[SOURCE], load_index(softmax))};
    Expr *product = trace(&members, &score, OP_MATMUL);
    if (!product)
        return NULL;

    Node *attention = node_new(OP_ATTENTION);
    for (int i = 1; i < members.count; i++)
        attention->origin = origin_merge(members.at[i]->origin, attention->origin);
    node_add_field(attention, node->fields.at[RESULT].shape, node->fields.at[RESULT].element);
    add_factor(attention, product, LEFT);
    add_factor(attention, product, RIGHT);
    node_add_field(attention, node->fields.at[RIGHT].shape, node->fields.at[RIGHT].element);
    bool in_half = is_half(product->dtype);
    Expr *scaled = ex_rewrite(score.element, OP_BIT(DIV), multiply_by_reciprocal, NULL);
    Expr *acc = ex_mul(ex_acc(F32), ex_number(F32, take_scales(attention)));
    node_add_field(attention, score.shape,
                   ex_replace(in_terms_of_acc(scaled, product, in_half), ex_acc(F32), acc));
    node_add_field(attention, weight.shape, in_terms_of_acc(weight.element, softmax, in_half));
    return node_finish(attention);
}
