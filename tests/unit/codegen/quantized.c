#include "tests/unit/codegen/quantized.h"

#include "ir/rewrite.h"

Value *bytes(DType dtype, Shape shape)
{
    return input_between(dtype, shape, dtype_min(dtype), dtype_max(dtype));
}

Value *numbers(DType dtype, Shape shape, int64_t low, int64_t high)
{
    Blob *data = blob_new((size_t)(static_count(shape) * dtype_bytes(dtype)));
    for (int64_t i = 0; i < static_count(shape); i++)
        scalar_write(dtype, data->data, i, ex_integer(dtype, pick(low, high))->constant);
    return constant(dtype, shape, data);
}

Value *codes(DType dtype, Shape shape)
{
    return numbers(dtype, shape, dtype_min(dtype), dtype_max(dtype));
}

Value *centred(Value *x, Zero kind, int axis)
{
    DType dtype = x->dtype;
    Shape own = kind >= FIXED_ZEROS ? TUPLE(x->shape.at[axis]) : NO_AXES;
    Expr *zero = ex_integer(dtype, kind == NO_ZERO ? 0 : pick(dtype_min(dtype), dtype_max(dtype)));
    if (kind >= LATE_ZERO) {
        Value *zeros = kind == FIXED_ZEROS && static_count(own) >= 0 ? codes(dtype, own) : bytes(dtype, own);
        zero = ex_load(zeros, own.rank ? TUPLE(index_over(x->shape).at[axis]) : NO_AXES);
    }
    return map(x->shape, ex_dequantize((Quantized){element_of(x), ex_cast(I32, zero)}));
}

static Expr *through_maps(Expr *e, void *unused)
{
    (void)unused;
    return look_through(e);
}

Value *fused(Value *product)
{
    Node *copy = node_copy(product->node);
    for (int side = LEFT; side <= RIGHT; side++)
        for (int views = 0; views < 2; views++)
            copy->fields.at[side].element =
                ex_rewrite(copy->fields.at[side].element, OP_BIT(LOAD), through_maps, NULL);
    return node_finish(copy);
}

Value *integer_matmul(Value *a, Zero y, Value *b, Zero z)
{
    return fused(matmul(centred(a, y, a->shape.rank - 2), centred(b, z, b->shape.rank - 1)));
}

Value *padded_conv(Value *x, Value *w, int groups, int stride)
{
    Expr *margin = ex_floordiv(w->shape.at[0], ex_index(2));
    Shape border = TUPLE(ex_index(0), margin, margin, ex_index(0));
    return fused(conv(pad(x, border, border, ex_number(x->dtype, 0)), w,
                      (Convolution){groups, {stride, stride}, {1, 1}}));
}

Value *integer_conv(DType dtype, Zero y, Zero z, Expr *height, int64_t channels, int64_t filters, int groups)
{
    Value *x = centred(bytes(dtype, TUPLE(ex_index(2), height, ex_index(7), ex_index(channels))), y, 0);
    Value *w = centred(codes(I8, SIZES(3, 3, channels / groups, filters)), z, 3);
    return padded_conv(x, w, groups, (int)pick(1, 2));
}

Value *requantized(Value *sums, DType dtype, double scale, int64_t zero)
{
    Expr *bias = load_broadcast(numbers(I32, TUPLE(shape_last(sums->shape)), -999, 999), sums->shape);
    Expr *steps = ex_mul(ex_cast(F32, ex_add(element_of(sums), bias)), ex_number(F32, scale));
    return map(sums->shape, ex_quantize(rounding_to(dtype, steps, ex_number(F32, (double)zero))));
}

static DType any_byte_type(void)
{
    static const DType types[] = {U8, I8, U8, I8, U4, I4};
    return types[pick(0, LENGTH(types) - 1)];
}

static Zero any_zero(void)
{
    return (Zero)pick(NO_ZERO, ZERO_KINDS - 1);
}

static int64_t any_size(int64_t most)
{
    int64_t multiple = 1 << pick(0, 4);
    return multiple * pick(1, most / multiple);
}

void seeded_integer_products(void)
{
    for (int i = 0; i < 8; i++) {
        Expr *rows = extent(pick(1, 80)), *depth = ex_index(any_size(400));
        Shape left = TUPLE(ex_index(2), rows, depth), right = TUPLE(depth, ex_index(any_size(80)));
        Value *a = i == 0 ? codes(I8, SIZES(2, 9, depth->low)) : bytes(pick(0, 1) ? U8 : I8, left);
        Value *b = i % 3 ? codes(any_byte_type(), right) : bytes(i % 2 ? U8 : I8, right);
        Zero y = any_zero();
        expect("matmul", integer_matmul(a, y, b, is_storage(b->dtype) ? FIXED_ZEROS : any_zero()), EXACT);
    }
    for (int i = 0; i < 8; i++) {
        int groups = (int)pick(1, 3);
        int64_t channels = any_size(32), filters = any_size(24);
        Zero y = any_zero(), z = any_zero();
        expect("conv",
               integer_conv(i % 2 ? U8 : I8, y, z, extent_from(1, 4), groups * channels, groups * filters,
                            groups),
               EXACT);
    }
}

Value *dequantized(DType dtype, Shape shape, int64_t group, DType zeros)
{
    int axis = shape.rank - 2;
    Index at = index_over(shape);
    Expr *size = group ? ex_index(group) : shape.at[axis];
    Shape groups = shape_with(shape, axis, ex_ceildiv(shape.at[axis], size));
    at.at[axis] = ex_floordiv(at.at[axis], size);
    Expr *zero = zeros == NO_TYPE ? ex_integer(I32, 0)
                 : zeros == F32   ? ex_load(weights(F32, groups), at)
                                  : ex_cast(I32, ex_load(codes(zeros, groups), at));
    Expr *stored = element_of(codes(dtype, shape));
    return map(shape,
               ex_dequantize((Quantized){stored, zero, ex_cast(F32, ex_load(weights(F16, groups), at))}));
}

Value *shared(DType dtype, Shape shape)
{
    Value *book = weights(F32, SIZES(dtype_max(dtype) + 1));
    return map(shape, ex_load(book, TUPLE(ex_cast(INDEX, element_of(codes(dtype, shape))))));
}

void add_narrow_matmul(Value *w)
{
    expect("matmul", fused(matmul(input(F32, TUPLE(extent(19), w->shape.at[0])), w)), SUMMED);
}

void seeded_narrow_products(void)
{
    static const DType types[] = {U8, I8, U4, I4, U2, I2};
    static const int64_t groups[] = {0, 16, 24, 32, 128, 5};
    for (int i = 0; i < 2 * LENGTH(types); i++) {
        DType dtype = types[i / 2], zeros = i % 3 == 0 ? F32 : i % 3 == 1 ? dtype : NO_TYPE;
        int64_t depth = any_size(400), columns = any_size(40);
        add_narrow_matmul(
            dequantized(dtype, SIZES(depth, columns), groups[pick(0, LENGTH(groups) - 1)], zeros));
    }
    add_narrow_matmul(shared(U8, SIZES(45, 24)));
    add_narrow_matmul(shared(U4, SIZES(96, 7)));
    static const int64_t convs[][3] = {{3, 16, 1}, {16, 24, 1}, {8, 16, 2}, {1, 12, 12}, {2, 6, 3}};
    for (int i = 0; i < LENGTH(convs); i++) {
        const int64_t *sizes = convs[i];
        Value *x =
            input(F32, TUPLE(ex_index(1), extent_from(1, 5), ex_index(2), ex_index(sizes[0] * sizes[2])));
        expect("conv",
               padded_conv(x, dequantized(U4, SIZES(3, 3, sizes[0], sizes[1]), 8, U4), (int)sizes[2], 1),
               SUMMED);
    }
}

void quantizations(void)
{
    static const float hard[] = {NAN,    INFINITY, -INFINITY, 3e38F,       -3e9F, 0.5F,
                                 1.5F,   -0.5F,    -2.5F,     0.49999997F, -0.0F, 126.5F,
                                 254.5F, 32766.5F, -32767.5F, 8388609.0F};
    static const DType types[] = {U8, I8, U16, I16, U4, I4};
    Value *x = fixed_input(F32, SIZES(LENGTH(hard)), blob_view(hard, sizeof hard));
    for (int i = 0; i < LENGTH(types); i++) {
        DType dtype = types[i];
        Rounding how = rounding_to(dtype, element_of(x), ex_integer(I32, 3));
        expect("constant zero", map(x->shape, ex_cast(I32, ex_quantize(how))), EXACT);
        how.low = 2;
        expect("bounded", map(x->shape, ex_cast(I32, ex_quantize(how))), EXACT);
        if (!is_storage(dtype))
            expect(
                "late zeros",
                map(x->shape, ex_quantize(rounding_to(dtype, how.steps, element_of(bytes(dtype, x->shape))))),
                EXACT);
    }
}
