#include "transforms/lossy/prune/channels.h"

#include <string.h>

#include "ir/products.h"
#include "transforms/lossy/parameters.h"
#include "transforms/walk.h"

enum { MAX_CHANNELS = 1 << 20 };

static const Channels NONE = {0};

typedef struct {
    Coupling coupling;
    Table layers;
    LIST(int) parents;     /* of units, as a union-find forest. A root is the lowest of its tree */
    Strings obstacles;     /* for each root: why it must stay, or NULL */
    const char *obstacle;  /* that the node in hand would be */
    LIST(Channels) places; /* each has an array of its own */
} Analysis;

Channels value_channels(const Coupling *coupling, const Value *value)
{
    const Channels *channels = table_get(&coupling->values, value);
    return channels ? *channels : NONE;
}

Channels field_channels(const Coupling *coupling, const Node *node, int field)
{
    const Channels *channels = table_get(&coupling->fields, &node->fields.at[field]);
    return channels ? *channels : NONE;
}

/* Units. */

static int root_of(Analysis *a, int unit)
{
    int *parents = a->parents.at;
    while (parents[unit] != unit)
        unit = parents[unit] = parents[parents[unit]];
    return unit;
}

static int new_unit(Analysis *a)
{
    int unit = a->parents.count;
    PUSH(a->parents, unit);
    PUSH(a->obstacles, NULL);
    return unit;
}

/* What meets WHOLE keeps its own tree until the end, and with that the first reason for it. */
static void join(Analysis *a, int first, int second)
{
    first = root_of(a, first);
    second = root_of(a, second);
    int low = first < second ? first : second, high = first < second ? second : first;
    const char **obstacles = a->obstacles.at;
    if (low == WHOLE) {
        obstacles[high] = obstacles[high] ? obstacles[high] : a->obstacle;
        return;
    }
    a->parents.at[high] = low;
    obstacles[low] = obstacles[low] ? obstacles[low] : obstacles[high];
}

static Channels pin(Analysis *a, Channels channels)
{
    for (int i = 0; i < channels.count; i++)
        join(a, channels.units[i], WHOLE);
    return NONE;
}

static void pin_values(Analysis *a, Values values)
{
    EACH (value, values)
        pin(a, value_channels(&a->coupling, value));
}

/* All WHOLE; or none, if the size does not suit. */
static Channels new_channels(Analysis *a, int axis, const Expr *size)
{
    if (!is_constant(size) || size->low < 2 || size->low > MAX_CHANNELS)
        return NONE;
    Channels channels = {axis, (int)size->low, NEW_ARRAY(int, size->low)};
    PUSH(a->places, channels);
    return channels;
}

static Channels record(Table *table, const void *key, Channels channels)
{
    if (channels.count)
        table_put(table, key, duplicate(&channels, 1, sizeof channels));
    return channels;
}

/* Fields. */

int axis_along(Expr *load, const Expr *variable)
{
    int found = -1;
    for (int axis = 0; axis < load->count; axis++) {
        if (depends_on(load->args[axis], variable) && found >= 0)
            return -1;
        found = depends_on(load->args[axis], variable) ? axis : found;
    }
    return found;
}

/* If a load runs along its tensor's channels with this variable and no other way, their units; else NULL. */
static const int *units_read(const Analysis *a, Expr *load, Expr *variable)
{
    Channels channels = value_channels(&a->coupling, load->tensor);
    if (!channels.count || !is_constant(variable->extent) || axis_along(load, variable) != channels.axis)
        return NULL;
    Expr *offset = ex_sub(load->args[channels.axis], variable);
    bool inside =
        is_constant(offset) && offset->low >= 0 && offset->low + variable->extent->low <= channels.count;
    return inside ? channels.units + offset->low : NULL;
}

/* Whether the positions that a load takes from a constant can be picked out beforehand. */
static bool can_gather(Expr *load, const Expr *variable)
{
    int axis = axis_along(load, variable);
    if (load->tensor->node->op != OP_CONST || axis < 0)
        return false;
    const Expr *position = load->args[axis];
    return position->variables == variable->variables && !ex_uses(position, LOAD) &&
           !ex_uses(position, SYMBOL);
}

/* Whether `e` treats all positions of the variable alike, so that any may be left out. */
static bool is_channelwise(const Analysis *a, Expr *e, Expr *variable, Table *seen)
{
    if (!(e->variables & variable->variables) || table_get(seen, e))
        return true;
    table_put(seen, e, e);
    if (e->op == LOAD && (units_read(a, e, variable) || can_gather(e, variable)))
        return true;
    bool alike = e != variable && e->op != LOAD;
    for (int i = 0; alike && i < e->count; i++)
        alike = is_channelwise(a, e->args[i], variable, seen);
    return alike;
}

/* Joins the given channels of a field with those that it loads, and returns them. If they must stay whole, or
 * there are none, so must all that it loads. */
static Channels tie_field(Analysis *a, const Field *field, Channels channels)
{
    Expr *variable = channels.count ? index_over(field->shape).at[channels.axis] : NULL;
    if (variable && !is_channelwise(a, field->element, variable, &(Table){0}))
        channels = pin(a, channels);
    Exprs loads = ex_find(field->element, LOAD);
    EACH (load, loads) {
        const int *units = channels.count ? units_read(a, load, variable) : NULL;
        if (!units)
            pin(a, value_channels(&a->coupling, load->tensor));
        for (int i = 0; units && i < channels.count; i++)
            join(a, channels.units[i], units[i]);
    }
    return record(&a->coupling.fields, field, channels);
}

/* The same with the channels of the first load that has any. */
static Channels follow_field(Analysis *a, const Field *field)
{
    Index index = index_over(field->shape);
    Exprs loads = ex_find(field->element, LOAD);
    EACH (load, loads) {
        for (int axis = 0; axis < index.rank; axis++) {
            const int *units = is_constant(index.at[axis]) ? NULL : units_read(a, load, index.at[axis]);
            Channels channels = units ? new_channels(a, axis, field->shape.at[axis]) : NONE;
            if (channels.count) {
                memcpy(channels.units, units, sizeof *units * (size_t)channels.count);
                return tie_field(a, field, channels);
            }
        }
    }
    return tie_field(a, field, NONE);
}

/* Nodes. Each function returns the channels of what the node computes, before its epilogue. */

/* Of an operation that works along its source's axes from `first` on. */
static Channels through_source(Analysis *a, const Node *node, int first)
{
    Channels source = follow_field(a, &node->fields.at[SOURCE]);
    return source.axis < first ? source : pin(a, source);
}

/* Parts are joined along their channels, or else must all have them on the same other axis. */
static Channels through_concat(Analysis *a, const Node *node)
{
    int axis = node->attributes.axis;
    Channels first = follow_field(a, &node->fields.at[SOURCE]);
    bool across = first.count && first.axis != axis;
    Channels whole = across ? first : new_channels(a, axis, node->fields.at[RESULT].shape.at[axis]);
    int64_t start = 0;
    for (int i = SOURCE; i < node->fields.count; i++) {
        const Field *field = &node->fields.at[i];
        if (across) {
            tie_field(a, field, first);
            continue;
        }
        Channels part = i == SOURCE ? first : follow_field(a, field);
        if (part.count && whole.count && part.axis == axis)
            memcpy(whole.units + start, part.units, sizeof *part.units * (size_t)part.count);
        else
            pin(a, part);
        start += whole.count ? field->shape.at[axis]->low : 0;
    }
    return whole;
}

/* A group of a conv goes or stays as one, with its inputs and its filters. */
static Channels through_groups(Analysis *a, const Node *conv, Channels input)
{
    Channels output = input.count ? new_channels(a, input.axis, ex_index(output_width(conv))) : NONE;
    if (!output.count)
        return pin(a, input);
    int64_t inputs = input_width(conv), outputs = output.count / conv->attributes.groups;
    for (int i = 0; i < input.count; i++)
        join(a, input.units[i], input.units[i / inputs * inputs]);
    for (int i = 0; i < output.count; i++)
        output.units[i] = input.units[i / outputs * inputs];
    return output;
}

static Channels through_layer(Analysis *a, const Node *layer)
{
    int last = layer->fields.at[RESULT].shape.rank - 1;
    Channels input = follow_field(a, &layer->fields.at[LEFT]);
    if (input.axis != last)
        input = pin(a, input);
    if (is_grouped(layer))
        return through_groups(a, layer, input);
    Channels output = new_channels(a, last, ex_index(output_width(layer)));
    for (int i = 0; i < output.count; i++)
        output.units[i] = new_unit(a);
    return output;
}

/* The channels must end up within one axis, perhaps with others, as when an image is flattened. */
static Channels through_reshape(Analysis *a, const Value *from, Shape to)
{
    Channels source = value_channels(&a->coupling, from);
    Expr *pitch = element_count(shape_range(from->shape, source.axis + 1, from->shape.rank));
    for (int axis = to.rank - 1; source.count && axis >= 0; axis--) {
        Expr *inner = element_count(shape_range(to, axis + 1, to.rank));
        Expr *run = pitch == inner ? ex_index(1) : ex_floordiv(pitch, inner);
        if (!is_constant(run) || run->low < 1 || ex_mul(run, inner) != pitch || !is_constant(to.at[axis]) ||
            to.at[axis]->low % (run->low * source.count))
            continue;
        Channels channels = new_channels(a, axis, to.at[axis]);
        for (int i = 0; i < channels.count; i++)
            channels.units[i] = source.units[i / run->low % source.count];
        return channels.count ? channels : pin(a, source);
    }
    return pin(a, source);
}

static Channels through_node(Analysis *a, const Node *node)
{
    if (node->op == OP_RESHAPE) {
        const Value *from = node->arguments.at[0];
        return from->shape.rank ? through_reshape(a, from, node->results.at[0]->shape) : NONE;
    }
    const Field *result = node->fields.at;
    if (table_get(&a->layers, node))
        return tie_field(a, result, through_layer(a, node));
    switch (node->op) {
    case OP_MAP: return follow_field(a, result);
    case OP_CONCAT: return tie_field(a, result, through_concat(a, node));
    case OP_REDUCE: return tie_field(a, result, through_source(a, node, result->shape.rank));
    case OP_SCAN:
    case OP_SORT:
    case OP_SOFTMAX:
    case OP_NORM: return tie_field(a, result, through_source(a, node, result->shape.rank - 1));
    default: break;
    }
    for (int i = 0; i < node->fields.count; i++)
        tie_field(a, &node->fields.at[i], NONE);
    pin_values(a, node->arguments);
    EACH (region, node->regions)
        pin_values(a, region->results);
    return NONE;
}

static const char *as_obstacle(const Analysis *a, const Node *node)
{
    if (is_product(node) && !table_get(&a->layers, node))
        return "read by a product that cannot change";
    switch (node->op) {
    case OP_NORM: return "read by a normalization";
    case OP_SOFTMAX: return "read by a softmax";
    case OP_ATTENTION: return "read by attention";
    case OP_RESHAPE: return "split by a reshape";
    case OP_IF:
    case OP_LOOP: return "passed through control flow";
    default: return "mixed, reordered or tied to a tensor that cannot shrink";
    }
}

static void visit_node(Node *node, void *context)
{
    Analysis *a = context;
    a->obstacle = as_obstacle(a, node);
    Channels channels = through_node(a, node);
    if (channels.count)
        record(&a->coupling.values, node->results.at[0], channels);
}

/* Groups. */

typedef struct {
    uint64_t places; /* a hash */
    int width, positions;
} Signature;

static void sign_units(Analysis *a, int place, Signature *signatures)
{
    Channels channels = a->places.at[place];
    for (int i = 0; i < channels.count; i++) {
        int root = root_of(a, channels.units[i]);
        Signature *signature = &signatures[channels.units[i] = a->obstacles.at[root] ? WHOLE : root];
        signature->places = hash_combine(signature->places, (uint64_t)place + 1);
        signature->positions++;
    }
    for (int i = 0; i < channels.count; i++) {
        Signature *signature = &signatures[channels.units[i]];
        if (signature->positions && (!signature->width || signature->positions < signature->width))
            signature->width = signature->positions;
        signature->positions = 0;
    }
}

static bool same_places(const void *first, const void *second)
{
    return ((const Signature *)first)->places == ((const Signature *)second)->places;
}

static void form_groups(Analysis *a)
{
    Coupling *c = &a->coupling;
    c->unit_count = a->parents.count;
    c->group_of = NEW_ARRAY(int, c->unit_count);
    Signature *signatures = NEW_ARRAY(Signature, c->unit_count);
    for (int place = 0; place < a->places.count; place++)
        sign_units(a, place, signatures);
    Table groups = {0};
    for (int unit = WHOLE + 1; unit < c->unit_count; unit++) {
        const Signature *signature = &signatures[unit];
        if (root_of(a, unit) != unit || a->obstacles.at[unit])
            continue;
        const int *group = table_find(&groups, signature->places, signature, same_places);
        c->group_of[unit] = group ? *group : c->groups.count;
        if (!group) {
            table_store(&groups, signature->places, signature, same_places, &c->group_of[unit]);
            PUSH(c->groups, (Group){.width = signature->width});
        }
        PUSH(c->groups.at[c->group_of[unit]].units, unit);
    }
}

static void note_obstacle(Analysis *a, const Node *layer)
{
    Channels output = field_channels(&a->coupling, layer, RESULT);
    const char *obstacle = as_obstacle(a, layer);
    for (int i = 0; obstacle && i < output.count; i++)
        if (output.units[i] != WHOLE)
            obstacle = a->obstacles.at[root_of(a, output.units[i])];
    if (obstacle)
        table_put(&a->coupling.obstacles, layer, (void *)obstacle);
}

Coupling find_coupling(const Graph *graph, Nodes layers)
{
    Analysis a = {0};
    new_unit(&a); /* WHOLE */
    EACH (layer, layers)
        table_put(&a.layers, layer, layer);
    walk_forwards(graph->body, visit_node, &a);
    a.obstacle = "part of an output";
    pin_values(&a, graph->body->results);
    EACH (layer, layers)
        note_obstacle(&a, layer);
    form_groups(&a);
    return a.coupling;
}
