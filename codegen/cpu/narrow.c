/* Weights that are stored in fewer bits than floats stay so in the artifact. They are an expression around
 * one narrow load. That load is replaced by one from panels, with codes packed into words, and the scales and
 * zero points are laid out to match. So the field keeps its meaning, and kernels need only evaluate it. */
#include "codegen/cpu/kernels.h"
#include "ir/build.h"
#include "ir/index.h"

/* A convolution with fewer weights than this gains next to nothing, and could no longer run depth first. */
enum { LEAST_CONV_WEIGHTS = 8192, LEAST_MATMUL_WEIGHTS = 256 };

typedef struct {
    Field weights; /* [depth..., columns] */
    int groups, width;
    Expr *codes, *channel; /* the narrow load, and the variable of the last axis of the depth */
} Packing;

static Packing packing_of(const Node *product, int width)
{
    Field right = product->fields.at[RIGHT];
    Shape batch = shape_range(right.shape, 0, batch_rank_of(product));
    Shape shape = shape_range(right.shape, batch.rank, right.shape.rank);
    Field weights = {shape, field_at(right, shape_join(batch, index_over(shape)))};
    return (Packing){weights, groups_of(product), width, narrow_load(weights.element),
                     index_over(shape).at[shape.rank - 2]};
}

/* A codebook is read through the codes, and stays as it is. */
static bool is_parameter(const Packing *p, Expr *load)
{
    return !depends_on(load, p->codes);
}

static bool has_small_parameters(const Packing *p)
{
    uint64_t window = (UINT64_C(1) << (p->weights.shape.rank - 2)) - 1;
    Exprs loads = ex_find(p->weights.element, LOAD);
    EACH (load, loads)
        if (is_parameter(p, load) && (load->variables & window || group_size(load, p->channel) == 1))
            return false;
    return true;
}

bool keeps_narrow_weights(const Node *product)
{
    Field right = product->fields.at[RIGHT];
    if (!narrow_load(right.element) || ex_uses(right.element, SYMBOL) || ex_uses(right.element, GUARD) ||
        (product->op == OP_MATMUL && own_batch_rank(right) > 0))
        return false;
    Packing p = packing_of(product, 1);
    int64_t count = static_count(p.weights.shape);
    return count >= (product->op == OP_CONV ? LEAST_CONV_WEIGHTS : LEAST_MATMUL_WEIGHTS) &&
           count <= static_count(p.codes->tensor->shape) && p.codes->dtype != BOOL &&
           has_small_parameters(&p);
}

/* An expression that changes only every `length` channels, packed with one element for each such run. */
static Expr *pack_runs(const Packing *p, Expr *e, int64_t length)
{
    Shape shape = p->weights.shape;
    int axis = shape.rank - 2;
    Expr *run = length ? ex_index(length) : shape.at[axis];
    shape.at[axis] = ex_ceildiv(shape.at[axis], run);
    for (int window = 0; window < axis; window++)
        shape.at[window] = ex_index(1);
    Index at = index_over(shape);
    Field runs = {shape, ex_at(e, shape_with(at, axis, ex_mul(at.at[axis], run)))};
    return field_at(as_panels(runs, 0, p->groups, p->width),
                    shape_with(index_over(p->weights.shape), axis, ex_floordiv(p->channel, run)));
}

static Expr *pack_parameters(const Packing *p, Expr *e)
{
    Exprs loads = ex_find(e, LOAD), from = {0}, to = {0};
    EACH (load, loads) {
        if (is_parameter(p, load) && load->variables) {
            PUSH(from, load);
            PUSH(to, pack_runs(p, load, group_size(load, p->channel)));
        }
    }
    return ex_substitute(e, from.count, from.at, to.at);
}

Expr *code_shift(Expr *channel, int bits)
{
    Expr *position = ex_mod(channel, ex_index(WORD_BITS / bits)), *two = ex_index(2);
    if (WORD_BITS / 2 % bits)
        return ex_times(position, bits);
    return ex_add(ex_times(ex_mod(position, two), WORD_BITS / 2), ex_times(ex_floordiv(position, two), bits));
}

/* The field of words that hold these U32 codes, in panels. */
static Field pack_codes(const Packing *p, Expr *code, int bits)
{
    int axis = p->weights.shape.rank - 2, per_word = WORD_BITS / bits;
    Expr *channels = p->weights.shape.at[axis], *word = ex_integer(U32, 0);
    Shape shape = shape_with(p->weights.shape, axis, ex_ceildiv(channels, ex_index(per_word)));
    Index at = index_over(shape);
    for (int i = 0; i < per_word; i++) {
        Expr *channel = ex_min(ex_plus(ex_times(at.at[axis], per_word), i), ex_plus(channels, -1));
        word = ex_or(word, ex_binary(SHL, ex_at(code, shape_with(at, axis, channel)),
                                     ex_cast(U32, code_shift(ex_index(i), bits))));
    }
    return as_panels((Field){shape, word}, 0, p->groups, p->width);
}

static Expr *unpack_code(const Packing *p, Field words, int bits)
{
    Expr *per_word = ex_index(WORD_BITS / bits);
    Index at = index_over(p->weights.shape);
    Expr *word = field_at(words, shape_with(at, at.rank - 2, ex_floordiv(p->channel, per_word)));
    Expr *shift = ex_cast(U32, code_shift(p->channel, bits));
    return ex_and(ex_binary(SHR, word, shift), ex_integer(U32, UINT32_MAX >> (WORD_BITS - bits)));
}

static Expr *pack_any(const Packing *p)
{
    DType dtype = p->codes->dtype;
    Expr *packed;
    if (dtype_bytes(dtype) == 2) {
        packed = as_panels((Field){p->weights.shape, p->codes}, 0, p->groups, p->width).element;
    } else {
        int bits = bits_in_use(p->weights, p->codes);
        Expr *code = unpack_code(p, pack_codes(p, ex_cast(U32, ex_bitcast(U8, p->codes)), bits), bits);
        packed = ex_bitcast(dtype, ex_cast(U8, code));
    }
    return ex_replace(pack_parameters(p, p->weights.element), p->codes, packed);
}

/* Codes are made unsigned, and the zero point follows. */
static CodedWeights pack_dequantized(const Packing *p, Quantized x)
{
    int bits = dtype_info(x.stored->dtype)->bits;
    int64_t lowest = dtype_min(x.stored->dtype);
    CodedWeights coded = {pack_codes(p, ex_cast(U32, ex_plus(ex_cast(I32, x.stored), -lowest)), bits), bits};
    coded.zero = ex_cast(F32, ex_plus(pack_parameters(p, x.zero), -lowest));
    coded.scale = pack_parameters(p, x.scale);
    coded.group = greatest_common_divisor(group_size(x.zero, p->channel), group_size(x.scale, p->channel));
    return coded;
}

static Expr *decode(const Packing *p, CodedWeights coded)
{
    Expr *code = ex_cast(F32, ex_bitcast(I32, unpack_code(p, coded.words, coded.bits)));
    return ex_mul(ex_sub(code, coded.zero), coded.scale);
}

CodedWeights pack_weights(Node *product, int width)
{
    Field right = product->fields.at[RIGHT];
    int batch = batch_rank_of(product);
    Packing p = packing_of(product, width);
    CodedWeights coded = {0};
    if (!keeps_narrow_weights(product)) {
        product->fields.at[RIGHT] = as_panels(right, batch, p.groups, width);
        return coded;
    }
    Quantized x;
    if (is_dequantization(p.weights.element, &x) && x.stored == p.codes && !depends_on(x.zero, p.codes) &&
        !depends_on(x.scale, p.codes))
        coded = pack_dequantized(&p, x);
    product->fields.at[RIGHT].element = ex_at(coded.bits ? decode(&p, coded) : pack_any(&p),
                                              shape_range(index_over(right.shape), batch, right.shape.rank));
    return coded;
}
