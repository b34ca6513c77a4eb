#include "ir/evaluate/bindings.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "ir/text.h"
#include "support/text.h"

void set_tensor(Bindings *bindings, const Value *value, Tensor tensor)
{
    Tensor *slot = table_get(&bindings->tensors, value);
    if (!slot) {
        slot = NEW(Tensor);
        table_put(&bindings->tensors, value, slot);
    }
    *slot = tensor;
}

Tensor get_tensor(const Bindings *bindings, const Value *value)
{
    if (value->node->op == OP_CONST)
        return (Tensor){value->dtype, value->shape, value->node->attributes.data};
    const Tensor *tensor = table_get(&bindings->tensors, value);
    assert(tensor);
    return *tensor;
}

void set_symbol(Bindings *bindings, Expr *symbol, int64_t number)
{
    if (number < symbol->low || number > symbol->high)
        fail("%s is %" PRId64 ", outside its range %" PRId64 "..%" PRId64, show_expr(symbol), number,
             symbol->low, symbol->high);
    table_put(&bindings->symbols, symbol, ex_index(number));
}

int64_t get_symbol(const Bindings *bindings, const Expr *symbol)
{
    const Expr *number = table_get(&bindings->symbols, symbol);
    if (!number) /* as for a size of a packed input */
        fail("the inputs do not tell the value of %s", printable(symbol->symbol->name));
    return number->constant.i;
}

static Expr *substitute_symbol(Expr *e, void *bindings)
{
    return e->op == SYMBOL ? ex_index(get_symbol(bindings, e)) : e;
}

Shape get_shape(const Bindings *bindings, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        Expr *size = ex_rewrite(shape.at[axis], OP_BIT(SYMBOL), substitute_symbol, (void *)bindings);
        assert(is_constant(size));
        if (size->constant.i < 0)
            fail("the size %s is negative: %" PRId64, show_expr(shape.at[axis]), size->constant.i);
        shape.at[axis] = size;
    }
    return shape;
}

Tensor tensor_new(DType dtype, Shape shape)
{
    int64_t count = static_count(shape), bytes;
    if (count < 0 || __builtin_mul_overflow(count, dtype_bytes(dtype), &bytes))
        fail("a tensor of shape %s is too large", show_shape(shape));
    return (Tensor){dtype, shape, blob_new((size_t)bytes)};
}

Tensor tensor_copy(Tensor tensor)
{
    Tensor copy = tensor_new(tensor.dtype, tensor.shape);
    if (copy.data->size)
        memcpy(copy.data->data, tensor.data->data, copy.data->size);
    return copy;
}
