/* Integer matmuls and convolutions, prepared for the tile that multiplies bytes.
 *
 * The tile sums the products of the bytes as they are stored, with B made signed.
 * In the prepared node the depth of each group is padded to whole words. Padding in A is its zero point. */
#include "codegen/cpu/excess.h"
#include "codegen/cpu/kernels.h"
#include "codegen/zero_points.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/expand.h"
#include "ir/index.h"
#include "ir/quantized.h"
#include "ir/rewrite.h"

/* STEP has the words that share sums of 16 bits, or 0 if nothing is known of B. The others may be missing.
 * The last has vectors, or masks if B is shared. */
enum { STEP = RIGHT + 1, EXCESS_STARTS, EXCESS_WORDS, EXCESS_BYTES };

enum { SIGN_OFFSET = 128 };

static Expr *words_for(Expr *bytes)
{
    return ex_ceildiv(bytes, ex_index(WORD_BYTES));
}

/* B. */

static ByteFactor as_signed(ByteFactor b)
{
    if (b.bytes.element->dtype == I8)
        return b;
    b.bytes.element = ex_cast(I8, ex_plus(ex_cast(I32, b.bytes.element), -SIGN_OFFSET));
    return (ByteFactor){b.bytes, ex_plus(b.zero, -SIGN_OFFSET)};
}

/* Into [batch..., groups, panels, window..., words, lanes * WORD_BYTES]. */
static Value *pack_bytes(const Node *node, Field b, int lanes)
{
    int batch = batch_rank_of(node);
    Shape depth = depth_of(node);
    Expr *channels = shape_last(depth),
         *columns = ex_floordiv(shape_last(b.shape), ex_index(groups_of(node)));
    int64_t at_once = is_constant(columns) ? 1 : MAX_TILE_VECTORS; /* that a tile reads, whatever is left */
    Expr *panels = ex_times(ex_ceildiv(columns, ex_index(at_once * lanes)), at_once);
    Shape shape = shape_join(own_batch(b, batch), TUPLE(ex_index(groups_of(node)), panels));
    shape = shape_join(shape, shape_with(depth, depth.rank - 1, words_for(channels)));
    shape = shape_append(shape, ex_index((int64_t)lanes * WORD_BYTES));

    Index at = index_over(shape);
    Expr *byte = shape_last(at), *word = ex_index(WORD_BYTES);
    Expr *channel = ex_add(ex_mul(at.at[at.rank - 2], word), ex_mod(byte, word));
    Expr *column = ex_add(ex_times(at.at[batch + 1], lanes), ex_floordiv(byte, word));
    Index source = shape_join(shape_range(at, 0, batch), shape_range(at, batch + 2, at.rank - 2));
    source = shape_join(source, TUPLE(channel, ex_add(ex_mul(at.at[batch], columns), column)));
    Expr *inside = ex_and(ex_lt(channel, channels), ex_lt(column, columns));
    return precompute(map(shape, ex_guard(inside, field_at(b, source), ex_integer(I8, 0))));
}

static Field packed_field(const Node *node, Value *packed, int lanes)
{
    int batch = batch_rank_of(node), groups = groups_of(node);
    Shape shape = node->fields.at[RIGHT].shape;
    int last = shape.rank - 1;
    shape.at[last - 1] = ex_times(words_for(shape.at[last - 1]), WORD_BYTES);
    Index at = index_over(shape);
    Expr *columns = ex_floordiv(shape.at[last], ex_index(groups)), *word = ex_index(WORD_BYTES);
    Expr *group = groups > 1 ? ex_floordiv(at.at[last], columns) : ex_index(0);
    Expr *column = groups > 1 ? ex_mod(at.at[last], columns) : at.at[last];
    Index index = shape_join(shape_range(at, 0, batch), TUPLE(group, ex_floordiv(column, ex_index(lanes))));
    index =
        shape_append(shape_join(index, shape_range(at, batch, last - 1)), ex_floordiv(at.at[last - 1], word));
    Expr *byte = ex_add(ex_mul(ex_mod(column, ex_index(lanes)), word), ex_mod(at.at[last - 1], word));
    return (Field){shape, ex_load(packed, shape_append(index, byte))};
}

/* The depth in words, and the axis of it along which a step's words lie. */
static Shape word_depth(const Node *node, int *step_axis)
{
    Shape depth = depth_of(node);
    depth.at[depth.rank - 1] = words_for(shape_last(depth));
    for (*step_axis = depth.rank - 1; *step_axis > 0 && is_number(depth.at[*step_axis], 1);)
        --*step_axis;
    return depth;
}

static bool sums_in_pairs(const Node *node, const Value *packed, const Cpu *cpu)
{
    return cpu->bytes == BYTES_IN_PAIRS && packed->node->op == OP_CONST &&
           static_count(shape_range(packed->shape, 0, batch_rank_of(node))) == 1;
}

/* Takes the excess out of constant weights, whose panels are one vector wide. */
static void add_step_fields(Node *node, Value *packed, int lanes, bool as_masks)
{
    int axis;
    Shape depth = word_depth(node, &axis);
    BytePanels weights = {constant_data(packed), 0, static_count(depth), lanes};
    weights.panels = static_count(packed->shape) / (weights.words * lanes * WORD_BYTES);
    int step = words_per_step(weights, depth.at[axis]->low);
    node_add_field(node, NO_AXES, ex_index(step));
    Excess excess = remove_excess(weights, step);
    Value *tables[] = {excess.starts, excess.words, as_masks ? excess.masks : excess.vectors};
    for (int i = 0; excess.starts && i < LENGTH(tables); i++)
        node_add_field(node, tables[i]->shape, field_of(tables[i]).element);
}

/* Sums in pairs are fastest with weights of their own, and these take no more room than a kernel or two. */
static bool shares_weights(const Node *node, Field b, const Cpu *cpu)
{
    enum { SMALL_BYTES = 16 << 10 };
    int64_t bytes = static_count(shape_range(b.shape, batch_rank_of(node), b.shape.rank));
    return cpu->leader && bytes >= 0 && (cpu->bytes != BYTES_IN_PAIRS || bytes > SMALL_BYTES);
}

/* Shared weights must stay whole, so their excess is found in a copy. */
static void prepare_weights(Node *copy, const Node *node, Field b, const Cpu *cpu)
{
    bool shared = shares_weights(node, b, cpu);
    int lanes = shared ? SHARED_PANEL : cpu->lanes;
    Value *packed = pack_bytes(node, b, lanes);
    copy->fields.at[RIGHT] = packed_field(node, packed, lanes);
    if (!sums_in_pairs(node, packed, cpu)) {
        node_add_field(copy, NO_AXES, ex_index(0));
        return;
    }
    Value *own = shared ? pack_bytes(node, b, cpu->lanes) : packed;
    add_step_fields(copy, own, cpu->lanes, shared);
    if (shared)
        blob_release(own->node->attributes.data);
}

/* A. */

/* Few channels are put together as one word, so that the copy's vectors can run along the pixels. */
static Field in_one_word(Field a, Expr *fill)
{
    int last = a.shape.rank - 1;
    Shape pixels = shape_range(a.shape, 0, last);
    Expr *word = ex_integer(I32, 0), *inside = a.element->op == GUARD ? a.element->args[0] : ex_bool(true);
    Field bare = {a.shape, a.element->op == GUARD ? a.element->args[1] : a.element};
    for (int64_t c = 0; c < a.shape.at[last]->low; c++) {
        Expr *byte = ex_bitcast(U8, field_at(bare, shape_append(index_over(pixels), ex_index(c))));
        word = ex_or(word, ex_binary(SHL, ex_cast(I32, byte), ex_integer(I32, 8 * c)));
    }
    word = ex_guard(inside, word, ex_times(ex_cast(I32, ex_bitcast(U8, fill)), 0x01010101));
    return (Field){shape_with(a.shape, last, ex_index(WORD_BYTES)), field_of(map(pixels, word)).element};
}

static bool has_adjacent_channels(Field a)
{
    return is_strided_load(a.element) &&
           index_stride(flatten(load_index(a.element), a.element->tensor->shape),
                        shape_last(index_over(a.shape))) == ex_index(1);
}

static Field in_words(const Node *node, ByteFactor factor)
{
    Field a = factor.bytes;
    DType dtype = a.element->dtype;
    Expr *fill = ex_cast(dtype, factor.zero), *channels = shape_last(depth_of(node));
    int last = a.shape.rank - 1;
    Expr *padded = ex_times(words_for(channels), WORD_BYTES);
    if (padded == channels)
        return has_adjacent_channels(a) ? a : field_of(precompute(map(a.shape, a.element)));
    if (groups_of(node) == 1 && is_constant(channels) && channels->low < WORD_BYTES &&
        (a.element->op != GUARD || !depends_on(a.element->args[0], index_over(a.shape).at[last])))
        return in_one_word(a, fill);
    Shape shape = shape_join(shape_range(a.shape, 0, last), TUPLE(ex_index(groups_of(node)), padded));
    Index at = index_over(shape);
    Expr *channel = ex_add(ex_mul(at.at[last], channels), shape_last(at));
    Expr *byte = field_at(a, shape_append(shape_range(at, 0, last), channel));
    Value *copy =
        precompute(map(shape, ex_guard(ex_lt(shape_last(at), channels), byte, ex_integer(dtype, 0))));
    return field_of(reshape(copy, shape_with(a.shape, last, ex_times(padded, groups_of(node)))));
}

static bool wants_signed_rows(const Cpu *cpu)
{
    return cpu->bytes == BYTES_SIGNED;
}

Value *prepare_integer_product(const Node *node, const Cpu *cpu)
{
    enum { EXTRA_AXES = 2 }; /* that packing needs */
    ByteFactor a, b;
    Shape result = node->fields.at[RESULT].shape;
    if (result.rank + depth_of(node).rank + EXTRA_AXES > MAX_RANK || !has_byte_factors(node, &a, &b))
        return NULL;
    b = as_signed(b);
    bool flipped = is_signed(a.bytes.element->dtype) != wants_signed_rows(cpu);
    int64_t offset = !flipped ? 0 : wants_signed_rows(cpu) ? -SIGN_OFFSET : SIGN_OFFSET;
    Node *copy = node_copy(node);
    Field *fields = copy->fields.at;
    fields[RESULT].element = corrected_result(node, ex_plus(a.zero, offset), b);
    fields[LEFT] = in_words(node, a);
    prepare_weights(copy, node, b.bytes, cpu);
    copy->attributes.algorithm = flipped ? FLIPPED_BYTES : BYTES;
    return node_finish(copy);
}

/* Kernels. */

bool multiplies_bytes(const Node *prepared)
{
    return prepared->attributes.algorithm == BYTES || prepared->attributes.algorithm == FLIPPED_BYTES;
}

static void describe_excess(Kernel *k, const Node *node, Product *product, Expr *group, int lanes)
{
    const Field *fields = node->fields.at;
    Bytes *bytes = &product->bytes;
    Expr *panels = ex_floordiv(ex_plus(fields[EXCESS_STARTS].shape.at[0], -1), ex_index(groups_of(node)));
    Expr *panel = ex_add(ex_mul(group, panels), ex_floordiv(product->column, ex_index(lanes)));
    bytes->excess.first = lower(k, ex_cast(INDEX, field_at(fields[EXCESS_STARTS], TUPLE(panel))));
    bytes->excess.end = lower(k, ex_cast(INDEX, field_at(fields[EXCESS_STARTS], TUPLE(ex_plus(panel, 1)))));
    Expr *entry = bytes->excess.entry = new_variable(k, ex_index(UINT32_MAX));
    int axis;
    Expr *word = ex_cast(INDEX, field_at(fields[EXCESS_WORDS], TUPLE(entry)));
    bytes->excess.word = lower(k, word);
    Index at = unflatten(word, word_depth(node, &axis));
    at.at[at.rank - 1] = ex_times(shape_last(at), WORD_BYTES);
    Expr *position = lower(k, product->a)->args[0];
    bytes->excess.distance = lower(k, ex_sub(instantiate(position, product->depth, at),
                                             instantiate(position, product->depth, origin_of(at))));
    if (fields[EXCESS_BYTES].element->dtype == I32) {
        bytes->excess.b = instantiate(lower(k, product->b), product->depth, at);
        bytes->excess.mask = lower(k, field_at(fields[EXCESS_BYTES], TUPLE(entry)));
    } else {
        bytes->excess.b = lower(k, field_at(fields[EXCESS_BYTES], TUPLE(entry, ex_index(0))));
    }
}

Product as_byte_product(Kernel *k, const Node *node, Product product, Expr *group, const Cpu *cpu)
{
    int64_t step = node->fields.at[STEP].element->low;
    product.bytes.dot = step ? STMT_DOT_PAIRS : wants_signed_rows(cpu) ? STMT_DOT_SIGNED : STMT_DOT_UNSIGNED;
    product.bytes.flips = node->attributes.algorithm == FLIPPED_BYTES;
    if (node->fields.count > EXCESS_STARTS)
        describe_excess(k, node, &product, group, cpu->lanes);
    step = step ? step : 1;
    int axis;
    Shape words = word_depth(node, &axis);
    Index steps = new_variables(k, shape_with(words, axis, ex_floordiv(words.at[axis], ex_index(step))));
    product.bytes.word = new_variable(k, ex_index(step));
    Index at = shape_with(steps, axis, ex_add(ex_times(steps.at[axis], step), product.bytes.word));
    at.at[at.rank - 1] = ex_times(shape_last(at), WORD_BYTES);
    product = instantiate_product(product, product.depth, at);
    product.depth = steps;
    return product;
}
