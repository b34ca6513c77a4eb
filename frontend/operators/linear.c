/* Products of matrices, and convolution. */
#include "frontend/window.h"

/* A vector is a row on the left and a column on the right, and the result lacks that axis. */
static Value *matrix_product(Import *in)
{
    Value *a = input(in, 0), *b = input(in, 1);
    need_rank(a, 1, MAX_RANK, "each operand");
    need_rank(b, 1, MAX_RANK, "each operand");
    bool row = a->shape.rank == 1, column = b->shape.rank == 1;
    Value *product = matmul(row ? as_matrix(a, 0) : a, column ? as_matrix(b, 1) : b);
    Shape shape = product->shape;
    shape = row ? shape_remove(shape, shape.rank - 2) : shape;
    return reshape(product, column ? shape_remove(shape, shape.rank - 1) : shape);
}

static Value *gemm_operand(const Import *in, int k, const char *transposed)
{
    Value *x = input(in, k);
    need_rank(x, 2, 2, "each matrix");
    return attr_int(in, transposed, 0) ? move_axis(x, 0, 1) : x;
}

/* The factor is a float even where x is an integer. */
static Value *scaled(Value *x, double factor)
{
    if (factor == 1)
        return x;
    Value *real = is_float(x->dtype) ? x : cast(F64, x);
    return cast(x->dtype, mul(real, scalar_like(real, factor)));
}

/* alpha A B + beta C. As in BLAS, C is not read if beta is 0. */
static Value *gemm(Import *in)
{
    Value *a = gemm_operand(in, 0, "transA"), *b = gemm_operand(in, 1, "transB");
    double alpha = attr_float(in, "alpha", 1), beta = attr_float(in, "beta", 1);
    /* A product that is scaled afterwards may be too large for a storage format. */
    Value *y = alpha == 1 ? widen(matmul(a, b)) : scaled(matmul(widen(a), widen(b)), alpha);
    if (has_input(in, 2) && beta != 0)
        y = onto(ADD, y, scaled(widen(input(in, 2)), beta));
    return cast(a->dtype, y);
}

static Value *convolution(Import *in)
{
    return convolve(in, input(in, 0), input(in, 1), optional_input(in, 2));
}

const Operator linear_operators[] = {
    {"Conv", convolution, 3},
    {"Gemm", gemm, 3},
    {"MatMul", matrix_product, 2},
    {0},
};
