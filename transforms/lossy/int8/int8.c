/* --quantize int8 and int8-dynamic. Both factors of a layer become dequantized loads of bytes, which a later
 * pass multiplies as integers. With statistics, plan.h decides how each activation is stored. Without them,
 * as inside a branch or a loop, dynamic.h finds scales at run time. */
#include "ir/build.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "transforms/lossy/int8/calibration.h"
#include "transforms/lossy/int8/dynamic.h"
#include "transforms/lossy/int8/plan.h"
#include "transforms/lossy/int8/treatment.h"
#include "transforms/lossy/weights/narrow.h"
#include "transforms/passes.h"
#include "transforms/walk.h"

typedef struct {
    const Lossy *how;
    Table treatments; /* by layer */
    Tables tables;
    Plan plan;
    Table scaled; /* for dynamic.h */
} Conversion;

/* Activations. One that is stored only as bytes is replaced by a map that dequantizes them, and which every
 * reader looks through. */

static TensorPlan *with_grid(const Plan *plan, const Value *value)
{
    TensorPlan *tensor = table_get(&plan->tensors, value);
    return tensor && tensor->placing.grid ? tensor : NULL;
}

static bool is_only_bytes(const Plan *plan, const Value *value)
{
    return with_grid(plan, value) && !with_grid(plan, value)->needs_float;
}

static Value *bytes_of(const Plan *plan, Value *value)
{
    TensorPlan *tensor = with_grid(plan, value);
    if (!tensor->bytes)
        tensor->bytes = map(value->shape,
                            to_grid(tensor->placing.grid, tensor->placing.channel, field_of(value).element));
    return tensor->bytes;
}

static Expr *load_bytes(const Plan *plan, const Expr *load)
{
    return ex_load(bytes_of(plan, load->tensor), load_index(load));
}

static Expr *dequantize_load(Expr *load, void *plan)
{
    return is_only_bytes(plan, load->tensor) ? look_through(load) : load;
}

/* A field of a node that only moves, as the bytes that its operand has already; or NULL. */
static Expr *moved_bytes(const Plan *plan, const Node *node, int field, Placing placing)
{
    Expr *load = moved_load(node, field), *element = node->fields.at[field].element;
    const TensorPlan *source = load ? with_grid(plan, load->tensor) : NULL;
    if (!source || source->placing.grid != placing.grid ||
        ex_at(source->placing.channel, load_index(load)) != placing.channel)
        return NULL;
    Expr *fill = ex_integer(U8, node->op == OP_REDUCE ? 0 : placing.grid->zero);
    return element == load ? load_bytes(plan, load)
                           : ex_guard(element->args[0], load_bytes(plan, load), fill);
}

static void store_as_bytes(const Plan *plan, Node *node, Placing result)
{
    Field *fields = node->fields.at;
    if (!only_moves(node) || (node->op == OP_REDUCE && !moved_bytes(plan, node, SOURCE, result))) {
        fields[RESULT].element = to_grid(result.grid, result.channel, fields[RESULT].element);
        return;
    }
    for (int field = first_moved(node); field < node->fields.count; field++) {
        Placing own = moved_placing(node, field, result);
        Expr *moved = moved_bytes(plan, node, field, own);
        fields[field].element = moved ? moved : to_grid(own.grid, own.channel, fields[field].element);
    }
    if (node->op != OP_MAP)
        fields[RESULT].element = ex_acc(U8);
}

/* Layers. */

static Expr *whole_steps(Expr *byte, int zero)
{
    return ex_dequantize((Quantized){byte, ex_integer(I32, zero), ex_number(F32, 1)});
}

static void read_grid(const Plan *plan, Field *left, const LayerPlan *own)
{
    if (own->has_copy) {
        Value *copy =
            map(left->shape, to_grid(own->grid, shape_last(index_over(left->shape)), left->element));
        left->element = whole_steps(field_of(copy).element, own->grid->zero);
        return;
    }
    Expr *steps = whole_steps(load_bytes(plan, inside_padding(left->element)), own->grid->zero);
    left->element = in_padding_of(left->element, steps, ex_number(F32, 0));
}

static void quantize_layer(Conversion *conversion, Node *layer, Treatment treatment, const LayerPlan *own)
{
    if (treatment.method == STATIC) {
        read_grid(&conversion->plan, &layer->fields.at[LEFT], own);
        round_layer(layer, own->grid->steps + own->first_channel, treatment.input);
    } else if (treatment.method == WEIGHTS_ONLY && layer->op == OP_MATMUL && !treatment.input) {
        narrow_without_samples(layer, &conversion->tables, conversion->how);
    } else {
        if (treatment.method == DYNAMIC)
            scale_at_run_time(layer, &conversion->scaled);
        Field exact = layer_weights(layer);
        round_layer(layer, NULL, treatment.input);
        tie_table(&conversion->tables, exact, layer_weights(layer).element);
    }
}

/* The rewrite. */

static Value *converted(Conversion *conversion, const Node *node)
{
    Plan *plan = &conversion->plan;
    const Value *result = node->results.at[0];
    if (node->op == OP_RESHAPE)
        return reshape(bytes_of(plan, node->arguments.at[0]), result->shape);
    Node *copy = node_copy(node);
    const Treatment *treatment = table_get(&conversion->treatments, node);
    if (treatment)
        quantize_layer(conversion, copy, *treatment, table_get(&plan->layers, node));
    if (is_only_bytes(plan, result))
        store_as_bytes(plan, copy, with_grid(plan, result)->placing);
    rewrite_loads(copy, dequantize_load, plan);
    return node_finish(copy);
}

static Value *convert_node(Node *node, void *context)
{
    Conversion *conversion = context;
    Plan *plan = &conversion->plan;
    if (has_property(node, HAS_EFFECT))
        return NULL;
    const Value *result = node->results.at[0];
    if (!is_only_bytes(plan, result) && !table_get(&conversion->treatments, node))
        return NULL;
    Value *better = converted(conversion, node);
    TensorPlan *tensor = with_grid(plan, result);
    if (is_only_bytes(plan, result)) {
        tensor->bytes = better;
        better = map(result->shape,
                     from_grid(tensor->placing.grid, tensor->placing.channel, field_of(better).element));
    }
    if (tensor)
        table_put(&plan->tensors, better, tensor);
    return better;
}

bool quantize_to_bytes(Graph *graph, const Lossy *how)
{
    if (how->mode != INT8 && how->mode != INT8_DYNAMIC)
        return false;
    remove_dead_nodes(graph);
    Cursor saved = *cursor();
    *cursor() = (Cursor){graph->body}; /* for maps that only evaluate weights */
    Layers layers = find_layers(graph, how);
    Table statistics = how->mode == INT8 ? calibrate_layers(graph, layers, how) : (Table){0};
    Conversion conversion = {how, choose_treatments(layers, &statistics, how), find_tables(graph, how)};
    EACH (layer, layers) {
        const Treatment *treatment = table_get(&conversion.treatments, layer.node);
        if (treatment && treatment->method == STATIC)
            table_put(&conversion.plan.layers, layer.node,
                      duplicate(&(LayerPlan){treatment->input}, 1, sizeof(LayerPlan)));
    }
    plan_activations(&conversion.plan, graph, how);
    *cursor() = saved;
    rewrite_weights(graph, convert_node, &conversion);
    encode_tables(graph, &conversion.tables);
    return true;
}
