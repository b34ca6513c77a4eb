/* A shuffle of channels need not move them. It becomes a selection (selection.h), which is carried forwards
 * until a product absorbs it:
 *
 *   a view                      picks from the selection
 *   a concat                    joins the stores, which costs nothing where they can be computed in place
 *   work on single channels     runs in the store's order, with its constants permuted
 *   a product                   takes the rows of its weights in the store's order
 *
 * The new nodes float beside the old, which die once their last product is replaced. A rehearsal finds the
 * tensors that something needs in their true order; the shuffles that lead to those are left alone. */
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/index.h"
#include "ir/products.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/selection.h"
#include "transforms/walk.h"

enum { MAX_CHANNELS = 1 << 13 };

/* A store keeps the channels that are no longer selected. It may be this many times its selection's width. */
enum { MAX_SPREAD = 8 };

/* Through a table, each group of a conv sweeps all of the input's cache lines. That is cheaper than a copy if
 * the group has more than this many products for each element swept. */
enum { PRODUCTS_PER_ELEMENT = 16 };

typedef struct {
    bool rehearsing;
    Table selections; /* by the value that each describes */
    Table joined;     /* stores that are part of a wider one */
    Table *needed;    /* values that must be computed as they are */
} Search;

/* The variable of a field's last axis, or NULL if that cannot be channels. */
static Expr *channel_of(Shape shape)
{
    Expr *count = shape.rank ? shape_last(shape) : NULL;
    bool suits = count && is_constant(count) && count->low > 1 && count->low <= MAX_CHANNELS;
    return suits ? shape_last(index_over(shape)) : NULL;
}

static Expr *with_channel(Expr *load, Value *tensor, Expr *channel)
{
    return ex_load(tensor, shape_with(load_index(load), load->count - 1, channel));
}

/* What a load reads as `channel` runs, if that is shuffled; or NULL. */
static Selection *selection_of(const Search *search, Expr *load, Expr *channel)
{
    if (load->op != LOAD || load->tensor->node->op == OP_CONST || !channel_of(load->tensor->shape) ||
        depends_on(with_channel(load, load->tensor, ex_index(0)), channel))
        return NULL;
    Expr *index = shape_last(load_index(load));
    Selection *from = table_get(&search->selections, load->tensor);
    if (from && index == channel && channel->extent == shape_last(load->tensor->shape))
        return from; /* shared, so that its gaps are closed once */
    if (!from && (index_stride(index, channel) || ex_uses(index, LOAD)))
        return NULL;
    return pick_channels(from ? from : whole_selection(load->tensor), index, channel);
}

/* The same for a field that changes nothing but the channels. */
static Selection *view_channels(const Search *search, Field field)
{
    Expr *load = field.element, *channel = channel_of(field.shape);
    if (!channel || load->op != LOAD || load->count != field.shape.rank)
        return NULL;
    for (int axis = 0; axis + 1 < load->count; axis++)
        if (load->args[axis] != index_over(field.shape).at[axis] ||
            load->tensor->shape.at[axis] != field.shape.at[axis])
            return NULL;
    return selection_of(search, load, channel);
}

/* Concats. */

static bool can_join(const Search *search, const Selection *part)
{
    const Node *producer = part->store->node;
    return has_property(producer, COMPUTES) && producer->region == cursor()->region &&
           !table_get(&search->joined, part->store) &&
           shape_last(part->store->shape)->low <= (int64_t)MAX_SPREAD * part->places.count;
}

static bool join_part(Search *search, Node *stores, Field field, Integers *places)
{
    Selection *part = view_channels(search, field);
    if (!part) {
        int64_t start = append_channels(stores, field);
        for (int64_t channel = 0; channel < shape_last(field.shape)->low; channel++)
            PUSH(*places, start + channel);
        return true;
    }
    bool whole = can_join(search, part);
    if (!whole && !close_gaps(part))
        return false;
    table_put(&search->joined, part->store, stores);
    int64_t start = whole ? append_channels(stores, field_of(part->store))
                          : append_channels(stores, first_run(part)) - first_place(part);
    EACH (place, part->places)
        PUSH(*places, start + place);
    return true;
}

static Selection *join_stores(Search *search, const Node *node)
{
    Shape shape = node->fields.at[RESULT].shape;
    bool shuffled = false;
    if (has_epilogue(node) || node->attributes.axis != shape.rank - 1)
        return NULL;
    for (int i = SOURCE; i < node->fields.count; i++) {
        if (!is_constant(shape_last(node->fields.at[i].shape)))
            return NULL;
        shuffled |= view_channels(search, node->fields.at[i]) != NULL;
    }
    if (!shuffled)
        return NULL;
    Selection *joined = NEW(Selection);
    Node *stores = node_new(OP_CONCAT);
    for (int i = SOURCE; i < node->fields.count; i++)
        if (!join_part(search, stores, node->fields.at[i], &joined->places))
            return NULL;
    joined->store = node_finish(stores);
    return joined;
}

/* Restating a field with its channels in another order. */

typedef struct {
    const Search *search;
    Expr *channel, *sorted; /* variables: the old one, and its stand-in in the loads that are done */
    Integers order;
} Reordering;

static Expr *look_up(Integers table, Expr *position)
{
    Value *stored = blank_constant(I32, TUPLE(ex_index(table.count)));
    int32_t *entries = constant_data(stored);
    EACH (entry, table)
        entries[entry_at] = (int32_t)entry;
    return ex_cast(INDEX, ex_load(stored, TUPLE(position)));
}

static Expr *reorder_constant(Expr *load, const Reordering *how)
{
    Shape shape = load->tensor->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (load->args[axis] != how->channel || shape.at[axis] != how->channel->extent)
            continue;
        Index index = index_over(shape);
        index.at[axis] = look_up(how->order, index.at[axis]);
        Value *permuted = map(shape, ex_load(load->tensor, index));
        return ex_load(how->search->rehearsing ? permuted : evaluate_node(permuted->node),
                       shape_with(load_index(load), axis, how->sorted));
    }
    return load;
}

static Expr *reorder_load(Expr *load, void *context)
{
    const Reordering *how = context;
    if (load->op != LOAD)
        return load;
    if (load->tensor->node->op == OP_CONST)
        return reorder_constant(load, how);
    Selection *selection = selection_of(how->search, load, how->channel);
    if (!selection || !close_gaps(selection))
        return load;
    int64_t first = first_place(selection);
    EACH (channel, how->order)
        if (selection->places.at[channel] != first + channel_at)
            return load;
    return with_channel(load, selection->store, ex_plus(how->sorted, first));
}

/* Makes position k of the axis hold what order[k] did. Fails if that would take a gather at run time. */
static bool reorder_field(const Search *search, Field *field, int axis, Integers order)
{
    Expr *channel = index_over(field->shape).at[axis];
    Reordering how = {search, channel, ex_variable(MAX_RANK, channel->extent), order};
    Expr *element = ex_rewrite(field->element, OP_BIT(LOAD), reorder_load, &how);
    field->element = ex_replace(element, how.sorted, channel);
    return !depends_on(element, channel);
}

static Selection *first_selection(const Search *search, Field field, Expr *channel)
{
    Exprs loads = ex_find(field.element, LOAD);
    EACH (load, loads) {
        Selection *selection = selection_of(search, load, channel);
        if (selection)
            return selection;
    }
    return NULL;
}

/* Work on single channels. */

static bool keeps_channels_apart(const Node *node)
{
    if (node->op != OP_CONV)
        return node->op == OP_MAP || node->op == OP_REDUCE;
    Expr *groups = ex_index(node->attributes.groups);
    return shape_last(node->fields.at[LEFT].shape) == groups &&
           shape_last(node->fields.at[RIGHT].shape) == groups;
}

static Selection *run_in_stored_order(const Search *search, const Node *node)
{
    Shape shape = node->fields.at[RESULT].shape;
    Selection *input =
        first_selection(search, node->fields.at[node->op == OP_MAP ? RESULT : SOURCE], channel_of(shape));
    if (!input)
        return NULL;
    Integers order = stored_order(input);
    Node *copy = node_copy(node);
    for (int i = 0; i < copy->fields.count; i++)
        if (!reorder_field(search, &copy->fields.at[i], shape.rank - 1, order))
            return NULL;
    Selection *result = whole_selection(node_finish(copy));
    EACH (channel, order)
        result->places.at[channel] = channel_at;
    return result;
}

static Selection *carry(Search *search, const Node *node)
{
    Field result = node->fields.at[RESULT];
    if (!channel_of(result.shape) || table_get(search->needed, node->results.at[0]))
        return NULL;
    if (node->op == OP_CONCAT)
        return join_stores(search, node);
    Selection *view = node->op == OP_MAP ? view_channels(search, result) : NULL;
    return view || !keeps_channels_apart(node) ? view : run_in_stored_order(search, node);
}

/* Products. */

/* A pointwise conv reads its input one number at a time, so a table of channels costs it next to nothing. */
static bool can_look_up(const Node *node)
{
    Shape weights = node->fields.at[RIGHT].shape;
    int64_t groups = node->attributes.groups;
    return node->op == OP_CONV && acc_type(node) == F32 && is_strided_load(node->fields.at[LEFT].element) &&
           static_count(shape_range(weights, 0, weights.rank - 2)) == 1 &&
           (groups == 1 || shape_last(weights)->low / groups > groups * PRODUCTS_PER_ELEMENT);
}

static Node *absorb(const Search *search, const Node *node)
{
    Field x = node->fields.at[LEFT];
    Expr *channel = channel_of(x.shape);
    Selection *input = channel ? first_selection(search, x, channel) : NULL;
    if (!input)
        return NULL;
    Node *copy = node_copy(node);
    int last = x.shape.rank - 1;
    bool grouped = groups_of(node) > 1;
    Integers order = stored_order(input), places = {0};
    if (!grouped && !reorder_field(search, &copy->fields.at[RIGHT], last - 1, order))
        return NULL;
    if (!can_look_up(node) || (!grouped && is_one_run(input)))
        return !grouped && reorder_field(search, &copy->fields.at[LEFT], last, order) ? copy : NULL;
    EACH (sorted, order)
        PUSH(places, input->places.at[grouped ? sorted_at : sorted]);
    copy->fields.at[LEFT].element = with_channel(x.element, input->store, look_up(places, channel));
    return copy;
}

/* The walks. */

static void need(const Search *search, Values values)
{
    EACH (value, values)
        table_put(search->needed, value, value);
}

static Value *follow_shuffles(Node *node, void *context)
{
    Search *search = context;
    Selection *carried = has_property(node, COMPUTES) ? carry(search, node) : NULL;
    bool multiplies = !carried && is_product(node);
    Node *product = multiplies ? absorb(search, node) : NULL;
    if (carried)
        table_put(&search->selections, node->results.at[0], carried);
    Value *better = product ? node_finish(product) : NULL;
    if (!search->rehearsing)
        return better;
    const Node *successor = carried ? carried->store->node : product;
    if (!successor)
        need(search, node->operands);
    else if (!successor->placed) /* a view has no node of its own */
        need(search, successor->operands);
    return NULL;
}

static void need_sources(Node *node, void *context)
{
    const Search *search = context;
    EACH (region, node->regions)
        need(search, region->results);
    EACH (result, node->results)
        if (table_get(&search->selections, result) && table_get(search->needed, result))
            need(search, node->operands);
}

void absorb_shuffles(Graph *graph)
{
    Table needed = {0};
    Search rehearsal = {.rehearsing = true, .needed = &needed};
    remove_dead_nodes(graph);
    rewrite_graph(graph, follow_shuffles, &rehearsal);
    need(&rehearsal, graph->body->results);
    walk_backwards(graph->body, need_sources, &rehearsal);
    rewrite_weights(graph, follow_shuffles, &(Search){.needed = &needed});
}
