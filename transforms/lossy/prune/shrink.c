#include "transforms/lossy/prune/shrink.h"

#include "ir/build.h"
#include "ir/products.h"
#include "transforms/lossy/parameters.h"
#include "transforms/walk.h"

typedef struct {
    const Coupling *coupling;
    const bool *kept;
    Table shrunk; /* for each old value, the one in its place */
} Shrinking;

/* One field's axis of channels, before and after. */
typedef struct {
    const Shrinking *shrinking;
    Expr *before, *after; /* variables */
    Integers kept;
    bool shrinks;
} Axis;

/* Those of the first `count` positions that stay. */
static Integers kept_positions(const Shrinking *s, Channels channels, int64_t count)
{
    Integers positions = {0};
    for (int i = 0; i < count; i++)
        if (!channels.count || s->kept[channels.units[i]])
            PUSH(positions, i);
    return positions;
}

static Shape shrunk_shape(const Shrinking *s, Shape shape, Channels channels)
{
    if (channels.count)
        shape.at[channels.axis] = ex_index(kept_positions(s, channels, channels.count).count);
    return shape;
}

/* A constant with only those positions along one axis that the load still takes. */
static Value *gather(Expr *load, int along, const Axis *axis)
{
    Shape shape = shape_with(load->tensor->shape, along, ex_index(axis->kept.count));
    Index index = index_over(shape);
    Value *kept = constant(I64, TUPLE(shape.at[along]),
                           blob_view(axis->kept.at, sizeof(int64_t) * (size_t)axis->kept.count));
    Expr *position = ex_cast(INDEX, ex_load(kept, TUPLE(index.at[along])));
    index.at[along] = ex_replace(load->args[along], axis->before, position);
    return evaluate_node(map(shape, ex_load(load->tensor, index))->node);
}

static Expr *shrink_load(Expr *e, void *context)
{
    const Axis *axis = context;
    const Shrinking *s = axis->shrinking;
    int along = e->op == LOAD ? axis_along(e, axis->before) : -1;
    if (along < 0)
        return e;
    if (e->tensor->node->op == OP_CONST)
        return axis->shrinks ? ex_load(gather(e, along, axis), shape_with(load_index(e), along, axis->after))
                             : e;
    Value *shrunk = table_get(&s->shrunk, e->tensor);
    if (!shrunk)
        return e;
    int64_t offset = ex_sub(e->args[along], axis->before)->low;
    offset = kept_positions(s, value_channels(s->coupling, e->tensor), offset).count;
    return ex_load(shrunk, shape_with(load_index(e), along, ex_plus(axis->after, offset)));
}

static void shrink_field(const Shrinking *s, Field *field, Channels channels)
{
    Shape shape = shrunk_shape(s, field->shape, channels);
    Axis axis = {s, index_over(field->shape).at[channels.axis], index_over(shape).at[channels.axis],
                 kept_positions(s, channels, channels.count), !same_shape(shape, field->shape)};
    *field = (Field){shape, ex_rewrite(field->element, OP_BIT(LOAD), shrink_load, &axis)};
}

static void shrink_weights(const Shrinking *s, Node *layer)
{
    Channels input = is_grouped(layer) ? (Channels){0} : field_channels(s->coupling, layer, LEFT);
    Shape *shape = &layer->fields.at[RIGHT].shape;
    input.count *= input.axis == shape->rank - 1;
    Integers rows = kept_positions(s, input, input_width(layer));
    Integers columns = kept_positions(s, field_channels(s->coupling, layer, RESULT), output_width(layer));
    if (rows.count == input_width(layer) && columns.count == output_width(layer))
        return;
    int64_t taps = tap_count(layer);
    Reals all = load_weights(layer), kept = reals_new(rows.count * taps, columns.count);
    for (int64_t i = 0; i < kept.rows; i++)
        for (int j = 0; j < columns.count; j++)
            row_of(kept, i)[j] = row_of(all, rows.at[i / taps] * taps + i % taps)[columns.at[j]];
    if (is_grouped(layer))
        layer->attributes.groups = (int)(columns.count / (all.columns / layer->attributes.groups));
    shape->at[shape->rank - 2] = ex_index(rows.count);
    shape->at[shape->rank - 1] = ex_index(columns.count);
    store_weights(layer, kept);
    blob_release(all.storage);
    blob_release(kept.storage);
}

static void shrink_node(Node *node, void *context)
{
    Shrinking *s = context;
    *cursor() = (Cursor){node->region, node->origin};
    bool has_channels = false;
    for (int i = 0; i < node->fields.count; i++) {
        Channels channels = field_channels(s->coupling, node, i);
        if (channels.count)
            shrink_field(s, &node->fields.at[i], channels);
        has_channels |= channels.count > 0;
    }
    if (has_channels && is_product(node))
        shrink_weights(s, node);
    if (node->op == OP_RESHAPE && table_get(&s->shrunk, node->arguments.at[0]))
        node->arguments.at[0] = table_get(&s->shrunk, node->arguments.at[0]);
    node_update(node);
    if (node->results.count != 1)
        return;
    Value *old = node->results.at[0];
    Shape shape = shrunk_shape(s, old->shape, value_channels(s->coupling, old));
    if (!same_shape(shape, old->shape)) {
        node->results.count = 0;
        table_put(&s->shrunk, old, node_add_result(node, old->dtype, shape));
    }
}

void remove_units(Graph *graph, const Coupling *coupling, const bool *kept)
{
    walk_forwards(graph->body, shrink_node, &(Shrinking){coupling, kept});
    place_new_operands(graph);
}
