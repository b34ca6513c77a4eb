#include "codegen/kernel.h"

#include <assert.h>

#include "codegen/homes.h"
#include "ir/index.h"
#include "runtime/abi.h"
#include "support/text.h"

Kernel *kernel_new(const char *name)
{
    Kernel *k = NEW(Kernel);
    *k = (Kernel){.name = name, .condition = ex_bool(true), .scratch_bytes = ex_index(0)};
    kernel_tasks(k, NO_AXES, ex_index(1));
    return k;
}

Index kernel_tasks(Kernel *k, Shape grid, Expr *task_cost)
{
    k->tasks = element_count(grid);
    k->task = new_variable(k, k->tasks);
    k->task_cost = task_cost;
    return unflatten(k->task, grid);
}

Kernels only_kernel(Kernel *k)
{
    Kernels kernels = {0};
    PUSH(kernels, k);
    return kernels;
}

Kernel *only_if(Expr *condition, Kernel *k)
{
    k->condition = condition;
    return k;
}

static void describe_expr(Kernel *k, Expr *e, Text *key)
{
    text_print(key, " %p", (void *)e);
    if (e)
        ex_collect(e, SYMBOL, &k->symbols);
}

static void describe_block(Kernel *k, Block block, Text *key)
{
    EACH (statement, block) {
        text_print(key, "(%d %d", statement->kind, statement->combine);
        describe_expr(k, statement->target, key);
        describe_expr(k, statement->kind == STMT_FOR ? statement->target->extent : statement->value, key);
        EACH (argument, statement->arguments)
            describe_expr(k, argument, key);
        describe_block(k, statement->body, key);
        text_print(key, ")");
    }
}

const char *kernel_finish(Kernel *k)
{
    assert(k->code.open.count == 0);
    if (k->key)
        return k->key;
    Text key = {0};
    text_print(&key, "%d %p", k->buffers.count, (void *)k->task);
    describe_block(k, k->code.body, &key);
    k->key = text_string(&key);
    return k->key;
}

static Expr *lower_load(Expr *e, void *context)
{
    Kernel *k = context;
    if (e->op != LOAD)
        return e;
    Location at = locate_from_start(e);
    EACH (scratch, k->scratch)
        if (scratch.tensor == at.tensor)
            return ex_read(e->dtype, SCRATCH_BUFFER,
                           ex_add(at.position, ex_floordiv(scratch.offset, ex_index(dtype_bytes(e->dtype)))));
    int buffer = 0;
    while (buffer < k->buffers.count && k->buffers.at[buffer] != at.tensor)
        buffer++;
    if (buffer == k->buffers.count)
        PUSH(k->buffers, at.tensor);
    return ex_read(e->dtype, buffer, at.position);
}

Expr *lower(Kernel *k, Expr *e)
{
    return ex_rewrite(e, OP_BIT(LOAD), lower_load, k);
}

Expr *new_variable(Kernel *k, Expr *extent)
{
    return ex_variable(MAX_RANK + k->variables++, extent); /* above those of fields */
}

Index new_variables(Kernel *k, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = new_variable(k, shape.at[axis]);
    return shape;
}

Value *new_scratch(Kernel *k, DType dtype, Shape shape)
{
    Value *tensor = node_add_result(node_new(OP_PARAM), dtype, shape);
    PUSH(k->scratch, (ScratchTensor){tensor, k->scratch_bytes});
    Expr *lines = ex_ceildiv(ex_times(element_count(shape), dtype_bytes(dtype)), ex_index(NNC_ABI_ALIGNMENT));
    k->scratch_bytes = ex_add(k->scratch_bytes, ex_times(lines, NNC_ABI_ALIGNMENT));
    return tensor;
}

Expr *new_local(Kernel *k, DType dtype, int lanes)
{
    return ex_intern((Expr){.op = LOCAL, .dtype = dtype, .id = k->locals++, .lanes = lanes});
}

Expr *let_vector(Kernel *k, Expr *value, int lanes)
{
    Expr *local = new_local(k, value->dtype, lanes);
    set(k, local, value);
    return local;
}

Expr *let(Kernel *k, Expr *value)
{
    return let_vector(k, value, value->lanes);
}

void set(Kernel *k, Expr *target, Expr *value)
{
    assert(target->dtype == value->dtype && (value->lanes == 1 || value->lanes == target->lanes));
    value = lower(k, value);
    write_statement(&k->code, (Stmt){STMT_SET, .target = lower(k, target), .value = value});
}

Expr *across(Kernel *k, ScalarOp combine, Expr *vector)
{
    Expr *local = new_local(k, vector->dtype, 1);
    write_statement(&k->code, (Stmt){STMT_ACROSS, .target = local, .value = vector, .combine = combine});
    return local;
}

Expr *shuffle_lanes(Kernel *k, Expr *first, Expr *second, Expr *source)
{
    Expr *local = new_local(k, first->dtype, source->lanes);
    write_statement(&k->code, (Stmt){STMT_SHUFFLE, local, source, .arguments = EXPRS_OF(first, second)});
    return local;
}

Expr *load_words(Kernel *k, Expr *first, int lanes)
{
    Expr *local = new_local(k, I32, lanes);
    write_statement(&k->code, (Stmt){STMT_WORDS, local, lower(k, first)});
    return local;
}

Expr *dot(Kernel *k, StmtKind kind, Expr *sum, Expr *a, Expr *b)
{
    Expr *local = new_local(k, I32, sum->lanes > b->lanes ? sum->lanes : b->lanes);
    write_statement(&k->code, (Stmt){kind, local, .arguments = EXPRS_OF(sum, a, b)});
    return local;
}

void prefetch(Kernel *k, Expr *element)
{
    write_statement(&k->code, (Stmt){STMT_PREFETCH, .value = lower(k, element)});
}

void report_failure(Kernel *k, Expr *message, Expr *first, Expr *second)
{
    first = lower(k, first);
    write_statement(&k->code, (Stmt){STMT_FAIL, .arguments = EXPRS_OF(message, first, lower(k, second))});
}

static void begin(Kernel *k, Stmt statement)
{
    open_block(&k->code, &write_statement(&k->code, statement)->body);
}

void let_together(Kernel *k, Expr **values, int count)
{
    enum { CHAINS = 8 };
    int groups = (count + CHAINS - 1) / CHAINS;
    for (int group = 0; group < groups; group++) {
        begin(k, (Stmt){STMT_TOGETHER});
        for (int i = count * group / groups; i < count * (group + 1) / groups; i++)
            values[i] = let(k, values[i]);
        end(k);
    }
}

Expr *begin_for(Kernel *k, Expr *extent)
{
    Expr *variable = new_variable(k, extent);
    if (is_constant(variable))
        begin_if(k, ex_bool(true));
    else
        begin(k, (Stmt){STMT_FOR, .target = variable});
    return variable;
}

void begin_while(Kernel *k, Expr *condition)
{
    begin(k, (Stmt){STMT_WHILE, .value = lower(k, condition)});
}

void begin_mask(Kernel *k, Expr *count)
{
    begin(k, (Stmt){STMT_MASK, .value = count});
}

bool begin_if(Kernel *k, Expr *condition)
{
    assert(condition->lanes == 1);
    if (!is_false(condition))
        begin(k, (Stmt){STMT_IF, .value = lower(k, condition)});
    return !is_false(condition);
}

void end(Kernel *k)
{
    close_block(&k->code);
}

Index begin_nest(Kernel *k, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = begin_for(k, shape.at[axis]);
    return shape;
}

void end_nest(Kernel *k, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        end(k);
}

Strip strip(Expr *extent, int lanes)
{
    return (Strip){.extent = extent, .lanes = lanes};
}

bool next_strip(Kernel *k, Strip *s)
{
    Expr *whole = ex_floordiv(s->extent, ex_index(s->lanes)), *rest = ex_mod(s->extent, ex_index(s->lanes));
    if (s->stage != STRIP_NEW)
        end(k);
    if (s->stage == STRIP_NEW && !is_number(whole, 0)) {
        s->stage = STRIP_WHOLE;
        s->position = ex_add(ex_times(begin_for(k, whole), s->lanes), lane(s->lanes));
        return true;
    }
    if (s->stage == STRIP_REST || is_number(rest, 0))
        return false;
    s->stage = STRIP_REST;
    s->position = ex_add(ex_times(whole, s->lanes), lane(s->lanes));
    begin_mask(k, rest);
    return true;
}

/* Rewrites the expressions in `both`, which stands for outer * inner's extent + inner, if that is
 * possible. */
static bool merge_pair(Expr *outer, Expr *inner, Expr *both, Exprs exprs)
{
    Exprs merged = {0};
    EACH (e, exprs) {
        Expr *candidate = instantiate(e, TUPLE(outer, inner), TUPLE(ex_index(0), both));
        if (ex_replace(candidate, both, ex_add(ex_mul(outer, inner->extent), inner)) != e)
            return false;
        PUSH(merged, candidate);
    }
    for (int i = 0; i < exprs.count; i++)
        exprs.at[i] = merged.at[i];
    return true;
}

Index merge_axes(Kernel *k, Index variables, Exprs exprs)
{
    Index kept = {0};
    for (int axis = 0; axis < variables.rank; axis++) {
        Expr *inner = variables.at[axis];
        if (is_constant(inner))
            continue;
        Expr *both = kept.rank ? new_variable(k, ex_mul(shape_last(kept)->extent, inner->extent)) : NULL;
        if (both && merge_pair(shape_last(kept), inner, both, exprs))
            kept.at[kept.rank - 1] = both;
        else
            kept = shape_append(kept, inner);
    }
    return kept;
}

Shape extents_of(Index variables)
{
    for (int axis = 0; axis < variables.rank; axis++)
        variables.at[axis] = is_constant(variables.at[axis]) ? ex_index(1) : variables.at[axis]->extent;
    return variables;
}

static Expr *recombine_position(Expr *e, void *unused)
{
    (void)unused;
    return e->op == READ ? ex_read(e->dtype, (int)e->id, index_recombine(e->args[0])) : e;
}

Expr *instantiate(Expr *e, Index variables, Index values)
{
    assert(variables.rank == values.rank);
    e = ex_substitute(e, variables.rank, variables.at, values.at);
    return ex_uses(e, MOD) ? ex_rewrite(e, OP_BIT(READ), recombine_position, NULL) : e;
}

Expr *result_place(const Node *node, Index index)
{
    return ex_load(node->results.at[0], index);
}

Expr *result_value(const Node *node, Index index, Expr *acc)
{
    return ex_replace(field_at(node->fields.at[RESULT], index), ex_acc(acc->dtype), acc);
}

void store_result(Kernel *k, const Node *node, Index index, Expr *acc)
{
    set(k, result_place(node, index), result_value(node, index, acc));
}
