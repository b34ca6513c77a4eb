/* Fusion, which is substitution: a map's expression takes the place of the loads from it. Any field can hold
 * any expression, so every question here is one of cost. In this order:
 *
 *   1. Chains of elementwise maps collapse into their last.
 *   2. An elementwise map becomes the epilogue of the node that it reads, where the data is in registers.
 *   3. The maps that are left move into their consumers' loads, unless that repeats too much work. */
#include <math.h>

#include "ir/build.h"
#include "ir/products.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "support/table.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

/* Limits on one fused node. They keep kernels quick to compile, and this pass linear. */
enum { MAX_SIZE = 1000, MAX_OPERANDS = 16, MAX_ROUNDS = 64 };

/* About what it costs, in additions, to store an element and load it again. */
enum { ROUND_TRIP = 8 };

/* What a dynamic axis counts as, at least, when work would be repeated along it. */
enum { LEAST_REPEATS = 8 };

static int distinct_tensors(Expr *e)
{
    Exprs loads = ex_find(e, LOAD);
    int count = 0;
    EACH (load, loads) {
        int first = 0;
        while (loads.at[first]->tensor != load->tensor)
            first++;
        count += first == load_at;
    }
    return count;
}

static bool is_small(Expr *e)
{
    return e->size <= MAX_SIZE && distinct_tensors(e) <= MAX_OPERANDS;
}

/* Whether some position that `e` loads from divides one of these variables, given as bits. */
static bool divides(Expr *e, uint64_t variables)
{
    Exprs loads = ex_find(e, LOAD), divisions = {0};
    EACH (load, loads) {
        Expr *position = flatten(load_index(load), load->tensor->shape);
        ex_collect(position, FLOORDIV, &divisions);
        ex_collect(position, MOD, &divisions);
    }
    EACH (division, divisions)
        if (division->variables & variables)
            return true;
    return false;
}

static bool all_in_order(Exprs loads, Shape shape)
{
    EACH (load, loads)
        if (!reads_in_order(load, shape))
            return false;
    return true;
}

/* A map that only widens or dequantizes belongs in its readers' loads, so that the tensor stays narrow. */
static bool only_widens(const Node *map)
{
    Expr *load = load_behind_widening(map->fields.at[RESULT].element);
    return load && is_plain_load(load);
}

static bool may_join_producer(const Node *map)
{
    return !only_widens(map) || leaves_its_region(map);
}

/* Inlining, for steps 1 and 3. */

/* A field that loads from a map, perhaps through reshapes. */
typedef struct {
    Node *consumer;
    int field;
    Value *operand;
    Exprs loads;    /* of the operand */
    Exprs elements; /* that would replace them */
} Inlining;

typedef struct {
    bool (*pays)(const Inlining *inlining);
} Policy;

/* Whether the operand has one user, and so has each tensor on the way to what it reshapes. */
static bool is_used_once(Value *operand)
{
    const Value *source = before_reshapes(operand);
    for (; operand != source; operand = operand->node->arguments.at[0])
        if (operand->uses != 1)
            return false;
    return source->uses == 1;
}

/* Keeps `uses` exact as maps die, so that a value whose users have all merged is seen to have one. */
static void update_uses(Node *node)
{
    Values dropped = values_from(node->operands.at, node->operands.count);
    node_update(node);
    EACH (operand, node->operands)
        operand->uses++;
    while (dropped.count) {
        Value *value = dropped.at[--dropped.count];
        if (--value->uses == 0 && !has_property(value->node, HAS_EFFECT))
            EACH (operand, value->node->operands)
                PUSH(dropped, operand);
    }
}

static bool try_inlining(Node *node, int field, Value *operand, const Policy *policy)
{
    const Node *producer = before_reshapes(operand)->node;
    if (producer->op != OP_MAP || (producer->region != node->region && !is_view(producer)))
        return false;
    Expr **element = &node->fields.at[field].element;
    Inlining inlining = {node, field, operand, loads_of(*element, operand)};
    EACH (load, inlining.loads)
        PUSH(inlining.elements, element_behind(load));
    if (!inlining.loads.count || !policy->pays(&inlining))
        return false;
    Expr *fused = ex_substitute(*element, inlining.loads.count, inlining.loads.at, inlining.elements.at);
    if (!is_small(fused))
        return false;
    *element = fused;
    if (node->op != OP_CHECK) /* whose error names the node that asked for it */
        node->origin = origin_merge(producer->origin, node->origin);
    return true;
}

/* Consumers go first, so that a view is judged as a view, before it has absorbed anything. */
static void inline_operands(Node *node, void *policy)
{
    bool changed = has_property(node, HAS_EFFECT) || node->results.at[0]->uses > 0;
    for (int round = 0; changed && round < MAX_ROUNDS; round++) {
        changed = false;
        for (int field = 0; field < node->fields.count; field++) {
            Exprs loads = ex_find(node->fields.at[field].element, LOAD);
            EACH (load, loads)
                changed |= try_inlining(node, field, load->tensor, policy);
        }
        if (changed)
            update_uses(node);
    }
}

/* 1. Chains. */

/* A chain ends at a quantization, so that bytes are what its producer stores. */
static bool continues_chain(const Inlining *in)
{
    const Node *producer = in->operand->node;
    return in->consumer->op == OP_MAP && producer->op == OP_MAP && in->operand->uses == 1 &&
           !is_quantization(producer->fields.at[RESULT].element, &(Rounding){0}) &&
           may_join_producer(in->consumer) && all_in_order(in->loads, in->consumer->fields.at[RESULT].shape);
}

/* 2. Epilogues. */

typedef struct {
    Table positions; /* of the nodes that can take an epilogue */
    int count;
} Schedule;

static void note_position(Schedule *schedule, Node *node)
{
    schedule->count++;
    table_put(&schedule->positions, node, duplicate(&schedule->count, 1, sizeof(int)));
}

/* The map's element as an epilogue of the node behind the operand, or NULL. */
static Expr *as_epilogue(Field map, Value *operand)
{
    Exprs loads = loads_of(map.element, operand);
    Field result = before_reshapes(operand)->node->fields.at[RESULT];
    if (element_count(result.shape) != element_count(map.shape) || !all_in_order(loads, map.shape))
        return NULL;
    Expr *e = map.element, *input = ex_acc(operand->dtype);
    EACH (load, loads)
        e = ex_replace(e, load, input);
    if (!same_shape(result.shape, map.shape)) {
        Index index = index_over(result.shape);
        e = ex_at(e, reshape_index(index, result.shape, map.shape));
        if (index.rank && divides(e, shape_last(index)->variables))
            return NULL; /* the loads would not be vectors */
    }
    e = ex_replace(e, input, result.element);
    return is_small(e) ? e : NULL;
}

/* Of several producers the last is chosen, since the others' results exist by then. */
static Value *join_producer(Node *node, void *context)
{
    Schedule *schedule = context;
    if (node->op != OP_MAP) {
        if (has_property(node, COMPUTES))
            note_position(schedule, node);
        return NULL;
    }
    if (!may_join_producer(node))
        return NULL;
    const Node *chosen = NULL;
    Expr *epilogue = NULL;
    int latest = 0;
    EACH (operand, node->operands) {
        const Node *producer = before_reshapes(operand)->node;
        const int *position = table_get(&schedule->positions, producer);
        if (!position || *position < latest || producer->region != node->region || !is_used_once(operand))
            continue;
        Expr *candidate = as_epilogue(node->fields.at[RESULT], operand);
        if (candidate) {
            chosen = producer;
            epilogue = candidate;
            latest = *position;
        }
    }
    if (!chosen)
        return NULL;
    Node *fused = node_copy(chosen);
    fused->fields.at[RESULT].element = epilogue;
    note_position(schedule, fused);
    return reshape(node_finish(fused), node->results.at[0]->shape);
}

/* 3. Loads. */

static bool is_padding(Expr *e)
{
    return e->op == GUARD && !ex_uses(e->args[0], LOAD) && is_plain_load(e->args[1]) &&
           !ex_uses(e->args[2], LOAD);
}

/* Products read each element of these fields many times, in tiles. Keys are read once, to be transposed. */
static bool is_factor(const Node *node, int field)
{
    if (node->op == OP_ATTENTION)
        return field == QUERY || field == VALUES;
    return is_product(node) && field != RESULT;
}

/* As bits, the variables of the field's last two axes. */
static uint64_t matrix_variables(const Inlining *in)
{
    int rank = in->consumer->fields.at[in->field].shape.rank;
    return rank < 2 ? UINT64_MAX : UINT64_MAX << (rank - 2);
}

static bool suits_factor(const Inlining *in, Expr *element)
{
    element = load_behind_widening(element) ? load_behind_widening(element) : element;
    bool may_pad = in->consumer->op == OP_CONV && in->field == LEFT &&
                   !ex_uses(in->consumer->fields.at[LEFT].element, GUARD);
    if (in->consumer->op == OP_ATTENTION && in->field == VALUES && is_plain_load(element))
        return !divides(element, matrix_variables(in)); /* heads may share their values */
    return is_strided_load(may_pad && is_padding(element) ? element->args[1] : element);
}

/* How many times the consumer would compute each element of the operand. */
static double repeats(const Inlining *in)
{
    Shape shape = in->consumer->fields.at[in->field].shape;
    Index variables = index_over(shape);
    double reads = 0;
    EACH (load, in->loads) {
        double count = 1;
        for (int axis = 0; axis < shape.rank; axis++) {
            bool unbounded = !is_constant(shape.at[axis]) && !depends_on(load, variables.at[axis]);
            count *= fmax(likely_count(TUPLE(shape.at[axis])), unbounded ? LEAST_REPEATS : 1);
        }
        reads += count;
    }
    bool two_passes = (in->consumer->op == OP_SOFTMAX || in->consumer->op == OP_NORM) && in->field == SOURCE;
    return (two_passes ? 2 : 1) * reads / likely_count(in->operand->shape);
}

static int fields_reading(const Node *node, const Value *operand)
{
    int count = 0;
    EACH (field, node->fields)
        count += loads_of(field.element, operand).count > 0;
    return count;
}

static bool is_cheap_to_repeat(const Inlining *in, const Node *producer)
{
    double cost = ex_cost(producer->fields.at[RESULT].element);
    if (is_used_once(in->operand))
        return cost * (repeats(in) * fields_reading(in->consumer, in->operand) - 1) <= ROUND_TRIP;
    /* The map may have to stay for its other users, so reading its inputs must be no worse than reading
     * it. */
    double inputs = 0;
    EACH (input, producer->operands)
        inputs += likely_count(input->shape);
    return inputs < 2 * likely_count(in->operand->shape) && 2 * cost * fmax(repeats(in), 1) <= ROUND_TRIP;
}

/* Divisions on the outer axes cost nothing to attention, and little to a load that has some already. */
static bool adds_divisions(const Inlining *in, Expr *load, Expr *element)
{
    uint64_t inner = matrix_variables(in);
    if (in->consumer->op == OP_ATTENTION || divides(load, UINT64_MAX))
        return divides(element, inner) && !divides(load, inner);
    return divides(element, UINT64_MAX);
}

static bool suits_loads(const Inlining *in)
{
    const Node *producer = before_reshapes(in->operand)->node;
    Expr *own = producer->fields.at[RESULT].element;
    bool factor = is_factor(in->consumer, in->field), reshaped = producer != in->operand->node;
    EACH (element, in->elements) {
        if (factor && !suits_factor(in, element))
            return false;
        if (reshaped && !divides(own, UINT64_MAX) && adds_divisions(in, in->loads.at[element_at], element))
            return false;
    }
    return is_view(producer) || only_widens(producer) || is_padding(own) || is_cheap_to_repeat(in, producer);
}

void fuse_maps(Graph *graph)
{
    remove_dead_nodes(graph);
    walk_backwards(graph->body, inline_operands, &(Policy){continues_chain});
    remove_dead_nodes(graph);
    rewrite_graph(graph, join_producer, &(Schedule){0});
    remove_dead_nodes(graph);
    walk_backwards(graph->body, inline_operands, &(Policy){suits_loads});
    remove_dead_nodes(graph);
}
