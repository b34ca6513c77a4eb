/* What values and symbols stand for during an evaluation. */
#ifndef NNC_IR_EVALUATE_BINDINGS_H
#define NNC_IR_EVALUATE_BINDINGS_H

#include "ir/evaluate.h"
#include "support/table.h"

/* Zeroed, it knows the constants. */
typedef struct {
    Table tensors, symbols;
    Table expansions; /* of named operations */
} Bindings;

void set_tensor(Bindings *bindings, const Value *value, Tensor tensor);
Tensor get_tensor(const Bindings *bindings, const Value *value);

/* Fails if the number is outside the symbol's range. */
void set_symbol(Bindings *bindings, Expr *symbol, int64_t number);
int64_t get_symbol(const Bindings *bindings, const Expr *symbol);

/* The static shape that it now stands for. */
Shape get_shape(const Bindings *bindings, Shape shape);

/* Zeroed. */
Tensor tensor_new(DType dtype, Shape shape);
Tensor tensor_copy(Tensor tensor);

#endif
