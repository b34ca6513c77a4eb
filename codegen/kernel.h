/* A kernel: statements that run once for each of a number of independent tasks. How the work is cut into
 * tasks depends on shapes alone, which is why results do not depend on the number of threads.
 *
 * The functions here take expressions with LOADs, and turn them into READs of the kernel's buffers. */
#ifndef NNC_CODEGEN_KERNEL_H
#define NNC_CODEGEN_KERNEL_H

#include "codegen/statement.h"

typedef struct {
    Value *tensor;
    Expr *offset; /* in bytes */
} ScratchTensor;

/* A CUDA kernel, whose tasks are blocks of threads: see cuda/instance.h. */
typedef struct {
    const char *templates, *members;
    int threads, shared_bytes;
    bool is_check;
} DeviceCode;

typedef struct {
    const char *name;
    const char *suffix; /* of its symbol, or NULL */
    Writer code;
    DeviceCode *device; /* in place of that, or NULL */
    Expr *task, *tasks;
    Expr *task_cost; /* in vector operations, roughly */
    Expr *condition; /* on symbols: unless it holds, the kernel is not launched */
    Expr *scratch_bytes;
    Values buffers; /* its arguments are the addresses of these, then the values of the symbols */
    Exprs symbols;  /* set by kernel_finish, as is the key */
    const char *key;
    LIST(ScratchTensor) scratch;
    int variables, locals;
} Kernel;

typedef LIST(Kernel *) Kernels;

Kernel *kernel_new(const char *name);

/* Makes one task for each index of `grid`, and returns the running task's. */
Index kernel_tasks(Kernel *k, Shape grid, Expr *task_cost);

Kernels only_kernel(Kernel *k);

/* Sets the kernel's condition, and returns it. */
Kernel *only_if(Expr *condition, Kernel *k);

/* Finds the symbols, and returns a key that is equal for kernels with the same code. */
const char *kernel_finish(Kernel *k);

Expr *lower(Kernel *k, Expr *e);

/* A variable to loop over, or to stand in an expression until something is substituted for it. */
Expr *new_variable(Kernel *k, Expr *extent);
Index new_variables(Kernel *k, Shape shape);

/* Memory of the running thread. It holds nothing at the start of a task. */
Value *new_scratch(Kernel *k, DType dtype, Shape shape);

Expr *new_local(Kernel *k, DType dtype, int lanes);

/* A new local that starts as `value`, with as many lanes as that has, or as given. */
Expr *let(Kernel *k, Expr *value);
Expr *let_vector(Kernel *k, Expr *value, int lanes);

/* Replaces each value with a local. Long chains of operations overlap only if they are interleaved like
 * this. */
void let_together(Kernel *k, Expr **values, int count);

void set(Kernel *k, Expr *target, Expr *value);
Expr *across(Kernel *k, ScalarOp combine, Expr *vector);
Expr *shuffle_lanes(Kernel *k, Expr *first, Expr *second, Expr *source); /* see STMT_SHUFFLE */
Expr *load_words(Kernel *k, Expr *first, int lanes);                     /* see STMT_WORDS */
Expr *dot(Kernel *k, StmtKind kind, Expr *sum, Expr *a, Expr *b);        /* see STMT_DOT_UNSIGNED */
void prefetch(Kernel *k, Expr *element);
void report_failure(Kernel *k, Expr *message, Expr *first, Expr *second);

/* Each begin_ opens a block, and `end` closes it. */
Expr *begin_for(Kernel *k, Expr *extent);
void begin_while(Kernel *k, Expr *condition);
void begin_mask(Kernel *k, Expr *count);
bool begin_if(Kernel *k, Expr *condition); /* opens nothing, and says so, if the condition is false */
void end(Kernel *k);

/* Loops over all of a shape. */
Index begin_nest(Kernel *k, Shape shape);
void end_nest(Kernel *k, Shape shape);

/* Runs along [0, extent) in vectors. The C loop's body is generated for the whole vectors, then for the rest:
 *
 *     for (Strip s = strip(extent, lanes); next_strip(k, &s);)
 *         set(k, ..., s.position); */
typedef struct {
    Expr *extent;
    int lanes;
    enum { STRIP_NEW, STRIP_WHOLE, STRIP_REST } stage;
    Expr *position;
} Strip;

Strip strip(Expr *extent, int lanes);
bool next_strip(Kernel *k, Strip *s);

/* Drops axes of extent 1, and merges neighbours over which all the lowered `exprs` run as over one axis.
 * Rewrites them to suit, and returns the remaining variables. */
Index merge_axes(Kernel *k, Index variables, Exprs exprs);

/* The extents of variables. */
Shape extents_of(Index variables);

/* Replaces each of the variables with its counterpart. */
Expr *instantiate(Expr *e, Index variables, Index values);

/* A node's result at an index, given what it computed there. */
Expr *result_place(const Node *node, Index index);
Expr *result_value(const Node *node, Index index, Expr *acc);
void store_result(Kernel *k, const Node *node, Index index, Expr *acc);

#endif
