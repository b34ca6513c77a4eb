/* --quantize fp16 and bf16. Both are storage formats, so arithmetic stays in float32: a narrow tensor is
 * rounded in its producer's epilogue and widened in each load. Each factor of a product takes the form
 * f32(x) with x narrow, inside its padding if it has any, and that is how a back end knows that it may use
 * tensor cores. precision.h decides where; this file rewrites the nodes where they stand. */
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "transforms/lossy/magnitudes.h"
#include "transforms/lossy/precision.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

/* Bytes that several constants may share. */
typedef struct {
    int holders; /* of the float32 bytes */
    Blob *narrow;
} Weights;

typedef struct {
    DType format;
    bool only_weights;
    Precision precision;
    Table narrowed; /* for each old value, the one in its place */
    Table weights;  /* by blob */
} Conversion;

static void count_holders(Node *node, void *context)
{
    Conversion *conversion = context;
    if (node->op != OP_CONST)
        return;
    Weights *weights = table_get(&conversion->weights, node->attributes.data);
    if (!weights)
        table_put(&conversion->weights, node->attributes.data, weights = NEW(Weights));
    weights->holders++;
}

/* The old bytes go at once, so that the model is never held twice. */
static void narrow_constant(Conversion *conversion, Node *node)
{
    Blob *wide = node->attributes.data;
    Weights *weights = table_get(&conversion->weights, wide);
    if (!weights->narrow)
        weights->narrow =
            evaluate_node(cast(conversion->format, node->results.at[0])->node)->node->attributes.data;
    node->attributes.data = weights->narrow;
    if (--weights->holders == 0)
        blob_release(wide);
}

static Expr *widen_load(Expr *load, void *narrowed)
{
    Value *narrow = table_get(narrowed, load->tensor);
    return narrow ? ex_cast(F32, ex_load(narrow, load_index(load))) : load;
}

/* Narrow keys would be rounded a second time after a scale, and would no longer be a plain load. */
static void move_scale_to_scores(Node *attention)
{
    Expr **key = &attention->fields.at[KEY].element, **score = &attention->fields.at[SCORE].element;
    if ((*key)->op != MUL || !is_constant((*key)->args[1]) || !is_widened_load((*key)->args[0]))
        return;
    *score = ex_replace(*score, ex_acc(F32), ex_mul(ex_acc(F32), (*key)->args[1]));
    *key = (*key)->args[0];
}

static void round_factors(DType format, Node *node)
{
    if (node->op == OP_ATTENTION)
        move_scale_to_scores(node);
    for (int factor = SOURCE; factor < end_of_factors(node); factor++)
        node->fields.at[factor].element = ex_cast(F32, ex_cast(format, node->fields.at[factor].element));
}

/* A concat joins narrow parts, so that it stays a plain copy. */
static void narrow_fields(DType format, Node *node)
{
    Field *fields = node->fields.at;
    if (node->op != OP_CONCAT || has_epilogue(node)) {
        fields[RESULT].element = ex_cast(format, fields[RESULT].element);
        return;
    }
    fields[RESULT].element = ex_acc(format);
    for (int part = SOURCE; part < node->fields.count; part++)
        fields[part].element = ex_cast(format, fields[part].element);
}

static void narrow_result(Conversion *conversion, Node *node)
{
    Value *wide = node->results.at[0];
    node->results.count = 0;
    table_put(&conversion->narrowed, wide, node_add_result(node, conversion->format, wide->shape));
}

static bool should_narrow(const Conversion *conversion, const Node *node)
{
    return (node->op == OP_CONST || !conversion->only_weights) && node->results.count &&
           table_get(&conversion->precision.narrow, node->results.at[0]);
}

static void convert_node(Node *node, void *context)
{
    Conversion *conversion = context;
    *cursor() = (Cursor){node->region, node->origin};
    rewrite_loads(node, widen_load, &conversion->narrowed);
    if (!conversion->only_weights && table_get(&conversion->precision.rounding, node))
        round_factors(conversion->format, node);

    Value *reshaped = node->op == OP_RESHAPE ? table_get(&conversion->narrowed, node->arguments.at[0]) : NULL;
    if (reshaped) {
        node->arguments.at[0] = reshaped;
        narrow_result(conversion, node);
    } else if (should_narrow(conversion, node)) {
        if (node->op == OP_CONST)
            narrow_constant(conversion, node);
        else
            narrow_fields(conversion->format, node);
        narrow_result(conversion, node);
    }
    node_update(node);
}

bool convert_to_half(Graph *graph, const Lossy *how)
{
    if (how->mode != FP16 && how->mode != BFLOAT16)
        return false;
    remove_dead_nodes(graph);
    Conversion conversion = {how->mode == FP16 ? F16 : BF16, how->only_weights, choose_precision(graph, how)};
    Cursor saved = *cursor();
    walk_forwards(graph->body, count_holders, &conversion);
    walk_forwards(graph->body, convert_node, &conversion);
    *cursor() = saved;
    remove_dead_nodes(graph);
    return true;
}
