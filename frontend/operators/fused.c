/* What ONNX Runtime's optimiser makes of several standard operators, taken apart again: the passes will fuse
 * them in their own way. */
#include <string.h>

#include "frontend/integers.h"
#include "frontend/window.h"
#include "frontend/wire.h"
#include "support/text.h"

typedef LIST(OnnxAttribute *) Settings;

static OnnxAttribute *new_setting(Settings *settings, const char *name, AttributeKind kind)
{
    OnnxAttribute *setting = NEW(OnnxAttribute);
    *setting = (OnnxAttribute){.name = format("%s", name), .reference = "", .kind = kind};
    PUSH(*settings, setting);
    return setting;
}

/* A standard operator on x, with these attributes rather than the node's. */
static Value *apply_with(const Import *in, const char *type, Value *x, Settings settings)
{
    OnnxNode node = *in->node;
    node.attributes = settings.at;
    node.n_attributes = (size_t)settings.count;
    Import changed = *in;
    changed.node = &node;
    return apply_operator(&changed, type, VALUES_OF(x));
}

static Value *plus_input(const Import *in, int k, Value *x)
{
    return has_input(in, k) ? onto(ADD, x, input(in, k)) : x;
}

/* Activations. */

static Value *gelu(Import *in)
{
    return unary(GELU, plus_input(in, 1, input(in, 0)));
}

static Value *fast_gelu(Import *in)
{
    Settings settings = {0};
    new_setting(&settings, "approximate", ATTR_STRING)->text = (ProtobufCBinaryData){4, (uint8_t *)"tanh"};
    return apply_with(in, "Gelu", plus_input(in, 1, input(in, 0)), settings);
}

static Value *quick_gelu(Import *in)
{
    Settings settings = {0};
    new_setting(&settings, "alpha", ATTR_FLOAT)->real = (float)attr_float(in, "alpha", 1.702);
    return apply_with(in, "Swish", input(in, 0), settings);
}

/* Products. */

/* The operator that the attribute `activation` names, which must be among the choices. */
static const char *activation_type(const Import *in, const char *choices)
{
    const OnnxAttribute *name = attribute(in, "activation", ATTR_STRING);
    attr_choice(in, "activation", choices);
    return name && name->text.len ? wire_text(name->text) : "Identity";
}

/* The activation comes after the optional fourth input has been added. */
static Value *fused_conv(Import *in)
{
    const char *type = activation_type(in, "Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh");
    const char *const names[][2] = {{"alpha", "beta"}, {"min", "max"}};
    const OnnxAttribute *values = attribute(in, "activation_params", ATTR_FLOATS);
    Settings settings = {0};
    for (size_t k = 0; values && k < values->n_reals && k < 2; k++)
        new_setting(&settings, names[strcmp(type, "Clip") == 0][k], ATTR_FLOAT)->real = values->reals[k];
    Value *y = convolve(in, input(in, 0), input(in, 1), optional_input(in, 2));
    return apply_with(in, type, plus_input(in, 3, y), settings);
}

static Value *fused_gemm(Import *in)
{
    const char *type = activation_type(
        in, "Elu|HardSigmoid|LeakyRelu|Relu|Selu|Sigmoid|Softplus|Softsign|Tanh|ThresholdedRelu");
    const char *const names[] = {"alpha", "beta", "gamma"};
    Settings settings = {0};
    for (int k = 0; k < LENGTH(names); k++) {
        const OnnxAttribute *value = attribute(in, format("activation_%s", names[k]), ATTR_FLOAT);
        if (value)
            new_setting(&settings, names[k], ATTR_FLOAT)->real = value->real;
    }
    Values operands = VALUES_OF(input(in, 0), input(in, 1), optional_input(in, 2));
    return apply_with(in, type, apply_operator(in, "Gemm", operands), settings);
}

/* One attribute says that the rows come before the batch axes, the other that the matrices are transposed. */
static Value *matmul_operand(const Import *in, int k, const char *rows_first, const char *transposed)
{
    Value *x = input(in, k);
    int rank = x->shape.rank;
    if (rank > 2 && attr_int(in, rows_first, 0))
        x = move_axis(x, 0, rank - 2);
    return rank > 1 && attr_int(in, transposed, 0) ? move_axis(x, rank - 2, rank - 1) : x;
}

static Value *fused_matmul(Import *in)
{
    Value *a = matmul_operand(in, 0, "transBatchA", "transA");
    Value *y = apply_operator(in, "MatMul", VALUES_OF(a, matmul_operand(in, 1, "transBatchB", "transB")));
    return mul(y, scalar_like(y, attr_float(in, "alpha", 1)));
}

/* Normalisations. */

/* Over the last axis, then scaled. */
static Value *normalized(const Import *in, Value *x, bool centred, Value *gain)
{
    need_rank(x, 1, MAX_RANK, "the input");
    return onto(MUL, normalize(x, x->shape.rank - 1, centred, attr_float(in, "epsilon", 1e-12)), gain);
}

/* The input, the skipped one and the bias in input k. Their sum is an output too. */
static Value *residual_sum(Import *in, int k)
{
    Value *sum = plus_input(in, k, onto(ADD, input(in, 0), input(in, 1)));
    set_output_like(in, 3, sum, 0);
    return sum;
}

static Value *skip_layer_normalization(Import *in)
{
    return plus_input(in, 3, normalized(in, residual_sum(in, 4), true, input(in, 2)));
}

static Value *skip_simplified_layer_normalization(Import *in)
{
    return normalized(in, residual_sum(in, 3), false, input(in, 2));
}

static Value *simplified_layer_normalization(Import *in)
{
    return apply_operator(in, "RMSNormalization", VALUES_OF(input(in, 0), input(in, 1)));
}

/* BERT's first layer. */

enum { IDS, SEGMENT_IDS, WORDS, PLACES, SEGMENTS, GAIN, SHIFT, MASK, PLACE_IDS };

/* The real numbers that x stands for, which is all or part of input k. */
typedef Value *Decoder(const Import *in, int k, Value *x);

static Value *as_stored(const Import *in, int k, Value *x)
{
    (void)in, (void)k;
    return x;
}

/* After the mask come the scales of the five weights, then their zero points. */
static Value *dequantized(const Import *in, int k, Value *x)
{
    int scale = MASK + 1 + k - WORDS, zero = scale + MASK - WORDS;
    return apply_operator(in, "DequantizeLinear",
                          VALUES_OF(x, scalar(input_scalar(in, scale)), scalar(input_scalar(in, zero))));
}

/* The rows of the table in input k. */
static Value *looked_up(const Import *in, int k, Value *ids, Decoder *decode)
{
    need_rank(input(in, k), 2, 2, "a table of embeddings");
    return decode(in, k, apply_operator(in, "Gather", VALUES_OF(input(in, k), ids)));
}

/* `places` may be NULL. Sets the second output, which counts the ones in each row of the mask. */
static Value *embedded(Import *in, Value *places, Decoder *decode)
{
    Value *ids = input(in, IDS);
    need_rank(ids, 2, 2, "the word numbers");
    Value *mask = broadcast_to(has_input(in, MASK) ? input(in, MASK) : scalar_like(ids, 0), ids->shape);
    set_output(in, 1, reduce(ADD, cast(I32, binary(EQ, mask, scalar_like(mask, 1))), 1U << 1, false));

    Shape row = TUPLE(ids->shape.at[1]);
    places = places ? places : map(row, ex_cast(I64, index_over(row).at[0]));
    Value *sum = looked_up(in, WORDS, ids, decode);
    sum = onto(ADD, sum, looked_up(in, PLACES, places, decode));
    if (has_input(in, SEGMENT_IDS) || has_input(in, SEGMENTS))
        sum = onto(ADD, sum, looked_up(in, SEGMENTS, input(in, SEGMENT_IDS), decode));
    return sum;
}

static Value *embed_layer_normalization(Import *in)
{
    Value *sum = embedded(in, optional_input(in, PLACE_IDS), as_stored);
    set_output_like(in, 2, sum, WORDS);
    set_output_like(in, 0, onto(ADD, normalized(in, sum, true, input(in, GAIN)), input(in, SHIFT)), WORDS);
    return NULL;
}

static Value *qembed_layer_normalization(Import *in)
{
    Value *sum = embedded(in, NULL, dequantized);
    Value *y = normalized(in, sum, true, dequantized(in, GAIN, input(in, GAIN)));
    return onto(ADD, y, dequantized(in, SHIFT, input(in, SHIFT)));
}

enum { FUSED = WIDENED | MICROSOFT };

const Operator fused_operators[] = {
    {"BiasGelu", gelu, 2, FUSED, .attributes = ""},
    {"EmbedLayerNormalization", embed_layer_normalization, 9, FUSED, .attributes = "epsilon|mask_index_type"},
    {"FastGelu", fast_gelu, 2, FUSED, .attributes = ""},
    {"FusedConv", fused_conv, 4, FUSED,
     .attributes = "activation|activation_params|auto_pad|dilations|group|kernel_shape|pads|strides"},
    {"FusedGemm", fused_gemm, 3, FUSED,
     .attributes = "activation|activation_alpha|activation_beta|activation_gamma|alpha|beta|transA|transB"},
    {"FusedMatMul", fused_matmul, 2, FUSED, .attributes = "alpha|transA|transB|transBatchA|transBatchB"},
    {"Gelu", gelu, 1, FUSED, .attributes = ""},
    {"QEmbedLayerNormalization", qembed_layer_normalization, 18, MICROSOFT,
     .attributes = "epsilon|mask_index_type"},
    {"QuickGelu", quick_gelu, 1, FUSED, .attributes = "alpha"},
    {"SimplifiedLayerNormalization", simplified_layer_normalization, 2,
     .attributes = "axis|epsilon|stash_type"},
    {"SimplifiedLayerNormalization", simplified_layer_normalization, 2, MICROSOFT,
     .attributes = "axis|epsilon|stash_type"},
    {"SkipLayerNormalization", skip_layer_normalization, 5, FUSED, .attributes = "epsilon"},
    {"SkipSimplifiedLayerNormalization", skip_simplified_layer_normalization, 4, FUSED,
     .attributes = "epsilon"},
    {0},
};
