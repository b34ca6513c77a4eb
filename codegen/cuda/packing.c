/* Putting the operands of matmul and convolution into the layouts that tiles can copy as they lie. */
#include <limits.h>

#include "codegen/cuda/tiles.h"
#include "codegen/zero_points.h"
#include "ir/build.h"
#include "ir/expand.h"
#include "ir/quantized.h"

/* In a group of a convolution. With fewer, a tile would be mostly empty. */
enum { FEWEST_FILTERS = 8 };

static bool loads_only_constants(Expr *e)
{
    Exprs loads = ex_find(e, LOAD);
    EACH (load, loads)
        if (load->tensor->node->op != OP_CONST)
            return false;
    return loads.count > 0;
}

/* The weights [batch..., depth..., columns], stored with their columns before their depth. */
static Expr *with_depth_last(Field weights, int batch_rank)
{
    Index index = index_over(weights.shape);
    int last = index.rank - 1;
    for (int axis = 0; axis < batch_rank; axis++)
        if (!depends_on(weights.element, index.at[axis]))
            weights.shape.at[axis] = ex_index(1);
    Shape shape = shape_insert(shape_remove(weights.shape, last), batch_rank, weights.shape.at[last]);
    Index at = index_over(shape), moved = shape_insert(shape_remove(index, last), batch_rank, index.at[last]);
    Expr *element = ex_at(weights.element, shape_append(shape_remove(at, batch_rank), at.at[batch_rank]));
    if (element->op == LOAD && flatten(load_index(element), element->tensor->shape) == flatten(at, shape))
        return weights.element; /* as a table of embeddings is, when it also gives the logits */
    return ex_load(precompute(map(shape, element)), moved);
}

/* The load of their codes, if those have 8 bits or fewer and are in range outside the padding; or NULL. */
static Expr *codes_of(Field weights)
{
    Expr *inside = inside_padding(weights.element), *codes = narrow_load(inside);
    return codes && dtype_bytes(codes->dtype) == 1 && !ex_uses(inside, GUARD) ? codes : NULL;
}

/* Converting an integer to a float is slower than the memory that brings it. So a code becomes the low bits
 * of 2^23, which is then subtracted together with the zero point. That is as exact. */
static Expr *decode_in_place(Expr *e, void *unused)
{
    (void)unused;
    enum { TWO_TO_23 = 0x4b000000 };
    Quantized x;
    if (e->op != CAST || e->dtype != F32 || !is_dequantization(e, &x) || !is_whole_zero_point(x))
        return e;
    int bits = dtype_info(x.stored->dtype)->bits;
    int64_t least = dtype_min(x.stored->dtype);
    Expr *code = ex_binary(AND, ex_cast(U32, ex_bitcast(U8, x.stored)), ex_integer(U32, (1 << bits) - 1));
    Expr *large = ex_bitcast(F32, ex_binary(XOR, code, ex_integer(U32, TWO_TO_23 - least)));
    return ex_sub(large, ex_add(ex_cast(F32, x.zero), ex_number(F32, 0x1p23 - (double)least)));
}

/* Those of a vector, or of a smaller group. */
static int codes_at_once(Field weights, Expr *codes, DType stored)
{
    enum { FEWEST = 8 };
    int most = VECTOR_BYTES * CHAR_BIT / dtype_info(stored)->bits;
    Expr *parameters = ex_replace(inside_padding(weights.element), codes, ex_acc(codes->dtype));
    int64_t group = group_size(parameters, index_over(weights.shape).at[weights.shape.rank - 2]);
    int count = most;
    while (group % count)
        count /= 2;
    return count < FEWEST ? most : count;
}

/* For weights that have codes. Those of a small codebook arrive as whole bytes. */
static DType narrowest_type(Field weights)
{
    Expr *codes = narrow_load(inside_padding(weights.element));
    int bits = ex_uses(weights.element, GUARD) ? CHAR_BIT : bits_in_use(weights, codes);
    return bits > 4 || bits == dtype_info(codes->dtype)->bits ? codes->dtype : bits > 2 ? U4 : U2;
}

/* The codes move, while their scales and zero points stay where they are. */
static void pack_codes(Node *product, Expr *codes, DType stored)
{
    Field *weights = &product->fields.at[RIGHT];
    product->attributes.algorithm = codes_at_once(*weights, codes, stored);
    Field padded = {weights->shape,
                    in_padding_of(weights->element, ex_cast(stored, codes), ex_number(stored, 0))};
    Expr *moved = ex_cast(codes->dtype, with_depth_last(padded, batch_rank_of(product)));
    Expr *element = ex_replace(weights->element, codes, moved);
    weights->element = ex_rewrite(element, OP_BIT(CAST), decode_in_place, NULL);
}

bool has_codes(const Node *prepared)
{
    return acc_type(prepared) == F32 && prepared->attributes.algorithm;
}

static void pack_weights(Node *product)
{
    Field *weights = &product->fields.at[RIGHT], stored = *weights;
    DType dtype = weights->element->dtype;
    Expr *half = half_behind(weights->element);
    if (dtype == I32)
        stored.element = ex_cast(byte_type(product, RIGHT), weights->element);
    else if (half)
        stored.element = half;
    weights->element = ex_cast(dtype, with_depth_last(stored, batch_rank_of(product)));
}

/* That kernel wants the channels side by side, as they are unless the weights were too narrow to fold. */
static Value *prepare_depthwise(const Node *node)
{
    Field weights = node->fields.at[RIGHT];
    Expr *codes = codes_of(weights);
    if (!codes || weights.element->op == GUARD)
        return NULL;
    Node *copy = node_copy(node);
    Expr *in_order = field_of(precompute(map(weights.shape, codes))).element;
    copy->fields.at[RIGHT].element = ex_replace(weights.element, codes, in_order);
    return node_finish(copy);
}

/* The field with zeros after its channels, up to this many. */
static Field with_more_channels(Field field, int axis, Expr *channels)
{
    Shape shape = shape_with(field.shape, axis, channels);
    Index index = index_over(shape);
    Expr *exists = ex_lt(index.at[axis], field.shape.at[axis]);
    return (Field){shape, ex_guard(exists, field_at(field, index), ex_number(field.element->dtype, 0))};
}

/* A window reads each pixel many times. So an input that tiles could only gather, as an image of three
 * planes, is first copied into whole vectors of channels. */
static void pack_pixels(Node *conv, const CudaTarget *target)
{
    Field *input = &conv->fields.at[LEFT], *weights = &conv->fields.at[RIGHT];
    int last = input->shape.rank - 1;
    DType dtype = tile_type(conv, 2, target);
    Expr *lanes = ex_index(VECTOR_BYTES / dtype_bytes(dtype)), *channels = shape_last(input->shape);
    if (conv->attributes.groups > 1 || !is_constant(channels) ||
        static_count(shape_range(weights->shape, 0, last - 1)) < 2)
        return;
    Expr *rounded = ex_mul(ex_ceildiv(channels, lanes), lanes);
    Expr *element = lower(kernel_new("probe"), input->element);
    if (rounded == channels && contiguous_reads(element, index_over(input->shape).at[last]))
        return;
    *input = with_more_channels(*input, last, rounded);
    input->element =
        ex_cast(acc_type(conv), field_of(map(input->shape, in_tile_type(input->element, dtype))).element);
    *weights = with_more_channels(*weights, last - 1, rounded);
}

/* Tensor cores take either sign on either side, so `algorithm` gets a bit for each factor that is signed.
 * Returns NULL if the factors are not bytes. */
static Node *with_byte_factors(const Node *node)
{
    Node *copy = with_factors_inlined(node);
    Field *fields = copy->fields.at;
    ByteFactor a, b;
    if (fields[RESULT].shape.rank + depth_of(node).rank > MAX_RANK || !has_byte_factors(copy, &a, &b))
        return NULL;
    fields[RESULT].element = corrected_result(copy, a.zero, b);
    fields[LEFT].element = ex_cast(I32, a.bytes.element);
    fields[RIGHT].element = ex_cast(I32, b.bytes.element);
    copy->attributes.algorithm =
        (a.bytes.element->dtype == I8 ? 1 << LEFT : 0) | (b.bytes.element->dtype == I8 ? 1 << RIGHT : 0);
    return copy;
}

DType byte_type(const Node *prepared, int factor)
{
    return prepared->attributes.algorithm >> factor & 1 ? I8 : U8;
}

Value *prepare_cuda_product(const Node *node, const CudaTarget *target)
{
    bool is_conv = node->op == OP_CONV, in_integers = acc_type(node) == I32;
    if (is_conv && suits_cuda_depthwise(node))
        return prepare_depthwise(node);
    if (is_conv && node->attributes.groups > 1 && filters_per_group(node)->high < FEWEST_FILTERS &&
        2 * node->fields.at[RIGHT].shape.rank - 1 <= MAX_RANK)
        return expand(node);
    Node *copy = in_integers ? with_byte_factors(node) : node_copy(node);
    if (!copy)
        return expand(node);
    if (!loads_only_constants(copy->fields.at[RIGHT].element))
        return in_integers ? node_finish(copy) : NULL;
    if (is_conv)
        pack_pixels(copy, target);
    Expr *codes = in_integers ? NULL : codes_of(copy->fields.at[RIGHT]);
    if (codes)
        pack_codes(copy, codes, narrowest_type(node->fields.at[RIGHT]));
    else
        pack_weights(copy);
    return node_finish(copy);
}
