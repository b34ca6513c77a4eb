/* Scalar expressions. One immutable, interned type serves sizes, indices, the elements of tensors and the
 * operands of kernel statements, so equal expressions are equal pointers.
 *
 * Building simplifies, but never changes a value. Expressions of type INDEX are kept as canonical sums of
 * products (ir/index.h). Arithmetic on a storage format is built as a cast up, the operation and a cast back.
 * Operands of the wrong type `fail`, in words that suit a user. */
#ifndef NNC_IR_EXPR_H
#define NNC_IR_EXPR_H

#include "ir/scalar.h"
#include "support/list.h"

enum { MAX_RANK = 16 };
enum { LANE = -1 }; /* the id of the variable that runs across a vector */

typedef struct Expr Expr;
typedef struct Value Value;
typedef LIST(Expr *) Exprs;

/* An integer that is known only at run time. */
typedef struct {
    const char *name; /* for people; need not be unique */
    int number;       /* unique, in order of creation */
    int64_t likely;   /* decides questions of cost, never of correctness */
    Expr *usual;      /* or NULL: a sum of other inputs' sizes and an integer, for making up inputs */
} Symbol;

struct Expr {
    ScalarOp op;
    DType dtype;
    int count;
    Expr **args; /* of a LOAD: its index */
    union {
        Scalar constant; /* CONSTANT */
        Symbol *symbol;  /* SYMBOL */
        Value *tensor;   /* LOAD */
        int64_t id;      /* VARIABLE, LOCAL; READ: the buffer */
    };
    Expr *extent; /* VARIABLE: it runs from 0 up to this, exclusive */

    /* The rest follows from the above. */
    int64_t low, high;  /* INDEX: inclusive bounds, where INT64_MIN and INT64_MAX stand for none */
    int lanes;          /* above 1 only in kernels: it depends on the lane of a vector */
    int size;           /* nodes when written out as a tree, up to a cap */
    int depth;          /* of that tree */
    uint64_t uses;      /* bit `op` for each operation in it */
    uint64_t variables; /* bit `id % 64` for each variable in it */
    uint64_t hash;

    /* Private to traversals. */
    uint64_t visit;
    Expr *memo;
};

/* One expression for each axis. */
typedef struct {
    int rank;
    Expr *at[MAX_RANK];
} Shape, Index;

/* Leaves. */
Expr *ex_constant(DType dtype, Scalar value);
Expr *ex_number(DType dtype, double value); /* converted as by a cast */
Expr *ex_integer(DType dtype, int64_t value);
Expr *ex_index(int64_t value);
Expr *ex_bool(bool value);
Expr *ex_symbol(const char *name, int64_t low, int64_t high, int64_t likely); /* a new one each time */
Expr *ex_variable(int id, Expr *extent); /* 0 if the extent is 1. Axis k of a field is variable k */
Expr *ex_acc(DType dtype);               /* what a node computed, before its epilogue */
Expr *ex_load(Value *tensor, Index index);

/* Operations. Operands have one type, apart from the bool that SELECT and GUARD start with. */
Expr *ex_unary(ScalarOp op, Expr *a);
Expr *ex_binary(ScalarOp op, Expr *a, Expr *b);
Expr *ex_ternary(ScalarOp op, Expr *a, Expr *b, Expr *c);
Expr *ex_cast(DType dtype, Expr *a);
Expr *ex_bitcast(DType dtype, Expr *a);

Expr *ex_add(Expr *a, Expr *b);
Expr *ex_sub(Expr *a, Expr *b);
Expr *ex_mul(Expr *a, Expr *b);
Expr *ex_div(Expr *a, Expr *b);
Expr *ex_min(Expr *a, Expr *b);
Expr *ex_max(Expr *a, Expr *b);
Expr *ex_clamp(Expr *x, Expr *low, Expr *high); /* min(max(x, low), high) */
Expr *ex_eq(Expr *a, Expr *b);
Expr *ex_lt(Expr *a, Expr *b);
Expr *ex_le(Expr *a, Expr *b);
Expr *ex_and(Expr *a, Expr *b);
Expr *ex_or(Expr *a, Expr *b);
Expr *ex_not(Expr *a);
Expr *ex_select(Expr *condition, Expr *then, Expr *otherwise);
Expr *ex_guard(Expr *condition, Expr *then, Expr *otherwise);

/* With a constant of the first operand's type. */
Expr *ex_plus(Expr *a, int64_t b);
Expr *ex_times(Expr *a, int64_t b);

/* For indices. */
Expr *ex_floordiv(Expr *a, Expr *b);
Expr *ex_ceildiv(Expr *a, Expr *b);
Expr *ex_mod(Expr *a, Expr *b);
Expr *ex_within(Expr *position, Expr *extent); /* 0 <= position < extent */

/* The identity of ADD, MUL, MIN, MAX, AND or OR. */
Expr *ex_identity(ScalarOp combine, DType dtype);

/* Questions. */
bool is_constant(const Expr *e);
bool is_number(const Expr *e, double value); /* a constant with exactly this value */
bool is_true(const Expr *e);                 /* proved; an open question is neither true nor false */
bool is_false(const Expr *e);
double constant_value(const Expr *e);
bool ex_uses(const Expr *e, ScalarOp op);
bool depends_on(Expr *e, const Expr *variable);
int ex_cost(Expr *e); /* of its distinct operations on data */

/* The value of an index with every symbol at its likely value and every variable at 0. */
int64_t likely_value(Expr *e);

/* A total order that depends on structure alone, never on addresses. */
int ex_compare(const Expr *a, const Expr *b);

/* Traversals. Each visits a shared subexpression once, and they may nest. */

/* The same operation on other operands. */
Expr *ex_rebuild(Expr *e, Expr **args);

/* Rebuilds `e` from the leaves up. `rule` sees each expression once its operands are rebuilt, and returns it
 * or a replacement, which is not visited. Only parts that use an operation in the mask `ops` are entered. */
typedef Expr *ExprRule(Expr *e, void *context);
Expr *ex_rewrite(Expr *e, uint64_t ops, ExprRule *rule, void *context);
#define OP_BIT(op) (UINT64_C(1) << (op))
#define ALL_OPS UINT64_MAX

/* Replaces each `from[i]` with `to[i]`, all at once. */
Expr *ex_substitute(Expr *e, int count, Expr *const *from, Expr *const *to);
Expr *ex_replace(Expr *e, Expr *from, Expr *to);

/* Replaces each variable k below the index's rank with index.at[k]. */
Expr *ex_at(Expr *e, Index index);

/* Adds the subexpressions with this operation that `found` lacks, operands first and left to right. */
void ex_collect(Expr *e, ScalarOp op, Exprs *found);
Exprs ex_find(Expr *e, ScalarOp op);

/* The position of `e` in the list, or -1. */
int exprs_position(Exprs list, const Expr *e);

/* For the simplifiers and the kernel language: intern an expression as it is. */
Expr *ex_intern(Expr pattern);
Expr *ex_raw(ScalarOp op, DType dtype, int count, Expr **args);

#endif
