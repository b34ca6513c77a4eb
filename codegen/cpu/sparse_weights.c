/* Which products take the sparse kernel, and their weights. Those that are stored in fewer bits stay so. */
#include <math.h>
#include <string.h>

#include "codegen/cpu/kernels.h"
#include "codegen/cpu/sparse.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/quantized.h"

enum { MAX_DEPTH = UINT16_MAX, FEWEST_WEIGHTS = 2048 };

typedef struct {
    Field weights; /* [depth..., columns] */
    int64_t depth, columns;
    Expr *stored; /* the load in their element that has a number for each */
} Matrix;

/* The weights at a position in the depth, and a column. */
static Expr *at_position(const Matrix *m, Expr *e, Expr *position, Expr *column)
{
    Shape depth = shape_range(m->weights.shape, 0, m->weights.shape.rank - 1);
    return ex_at(e, shape_append(unflatten(position, depth), column));
}

/* A weight, with `acc` for what is stored. */
static Expr *decoder_of(const Matrix *m)
{
    return ex_replace(m->weights.element, m->stored, ex_acc(m->stored->dtype));
}

static bool describe_matrix(const Node *node, const Cpu *cpu, Matrix *m)
{
    if (!is_product(node))
        return false;
    Field right = node->fields.at[RIGHT];
    Shape batch = shape_range(right.shape, 0, node->op == OP_MATMUL ? right.shape.rank - 2 : 0);
    Shape shape = shape_range(right.shape, batch.rank, right.shape.rank);
    int64_t count = static_count(shape);
    bool one_matrix = node->op == OP_CONV ? node->attributes.groups == 1 : own_batch_rank(right) == 0;
    if (!one_matrix || count < FEWEST_WEIGHTS || count > INT32_MAX ||
        shape.at[shape.rank - 2]->low < leader_of(cpu)->lanes)
        return false;
    Expr *element = field_at(right, shape_join(batch, index_over(shape))), *narrow = narrow_load(element);
    int64_t columns = shape_last(shape)->low;
    *m = (Matrix){{shape, element}, count / columns, columns, narrow ? narrow : element};
    return m->depth <= MAX_DEPTH && m->stored->op == LOAD &&
           count <= static_count(m->stored->tensor->shape) && can_evaluate(map(shape, element)->node) &&
           !(decoder_of(m)->variables & ~shape_last(index_over(shape))->variables);
}

/* The share of weights that may be left for the sparse kernel to win, as bench/sparsity.py has measured it on
 * AVX2 and AVX-512. Other instruction sets take the stricter figures. */
static double break_even_density(const Node *node, const Matrix *m, const CpuTarget *target)
{
    const Cpu *cpu = leader_of(&target->cpu);
    bool is_avx2 = cpu->lanes == 8;
    double copying = cpu->lanes / 2.0 / (double)m->columns; /* of the inputs, which all columns share */
    if (node->op == OP_CONV && target->fast_convolution && winograd_size(node, cpu, share_of_work(node)))
        return (is_avx2 ? 0.16 : 0.14) - copying;
    Shape result = node->fields.at[RESULT].shape;
    double rows = (double)likely_value(element_count(shape_range(result, 0, result.rank - 1)));
    double filled = rows / (cpu->lanes * ceil(fmax(rows, 1) / cpu->lanes)); /* the share of lanes in use */
    double for_one_row = m->stored->dtype == F32 ? 0.1 : 0.05;
    return fmax(for_one_row, filled * ((is_avx2 ? 0.32 : 0.28) - copying));
}

static bool pays(const Node *node, const Matrix *m, double density, const CpuTarget *target)
{
    double bytes = dtype_bytes(m->stored->dtype), filling = (SPARSE_STEP - 1) / 2.0 / (double)m->depth;
    bool smaller =
        (density + filling) * (bytes + sizeof(uint16_t)) < dtype_info(m->stored->dtype)->bits / 8.0;
    return (target->sparse_if_smaller && smaller) ||
           (target->sparse_if_faster && density <= break_even_density(node, m, target));
}

static Blob *evaluated(Shape shape, Expr *element)
{
    return evaluate_node(map(shape, element)->node)->node->attributes.data;
}

/* Looks at a few scattered weights, so that dense models compile no slower. */
static bool seems_sparse(const Matrix *m)
{
    enum { SAMPLES = 128, DOWN = 7919, ACROSS = 104729 };
    Shape shape = TUPLE(ex_index(SAMPLES));
    Expr *i = index_over(shape).at[0];
    Blob *sample =
        evaluated(shape, at_position(m, m->weights.element, ex_mod(ex_times(i, DOWN), ex_index(m->depth)),
                                     ex_mod(ex_times(i, ACROSS), ex_index(m->columns))));
    int zeros = 0;
    for (int j = 0; j < SAMPLES; j++)
        zeros += ((const float *)sample->data)[j] == 0;
    blob_release(sample);
    return zeros >= SAMPLES / 8;
}

/* Counts each column's weights that are not zero, and returns their share. One that is not finite could not
 * fill up a step, so then it is 1. */
static double count_weights(const Matrix *m, const float *weight, int64_t *counts)
{
    int64_t total = 0;
    for (int64_t i = 0; i < m->depth; i++) {
        for (int64_t j = 0; j < m->columns; j++, weight++) {
            if (!isfinite(*weight))
                return 1;
            counts[j] += *weight != 0;
            total += *weight != 0;
        }
    }
    return (double)(total - 1) / (double)(m->depth * m->columns); /* pruning rounds its count */
}

static Value *new_constant(DType dtype, Shape shape, void *data)
{
    Blob *blob = blob_new((size_t)(static_count(shape) * dtype_bytes(dtype)));
    memcpy(data, (void *)&blob->data, sizeof blob->data);
    return constant(dtype, shape, blob);
}

static void add_index_field(Node *node, Value *tensor)
{
    node_add_field(node, tensor->shape, ex_cast(INDEX, field_of(tensor).element));
}

/* Returns each column's first step. */
static const int32_t *add_starts(Node *node, const Matrix *m, const int64_t *counts)
{
    int32_t *starts;
    add_index_field(node, new_constant(I32, TUPLE(ex_index(m->columns + 1)), &starts));
    for (int64_t j = 0; j < m->columns; j++)
        starts[j + 1] = starts[j] + (int32_t)((counts[j] + SPARSE_STEP - 1) / SPARSE_STEP);
    return starts;
}

static void add_entries(Node *node, const Matrix *m, const float *weights, const int32_t *starts)
{
    Shape shape = TUPLE(ex_index(starts[m->columns] > 0 ? starts[m->columns] : 1), ex_index(SPARSE_STEP));
    size_t bytes = (size_t)dtype_bytes(m->stored->dtype);
    uint16_t *positions;
    char *numbers;
    add_index_field(node, new_constant(U16, shape, &positions));
    Value *kept = new_constant(m->stored->dtype, shape, &numbers);
    Blob *stored = evaluated(m->weights.shape, m->stored);
    for (int64_t j = 0; j < m->columns; j++) {
        for (int64_t i = 0, entry = (int64_t)starts[j] * SPARSE_STEP;
             entry < (int64_t)starts[j + 1] * SPARSE_STEP; i++) {
            bool fills_up = i >= m->depth;
            int64_t source = fills_up ? j : i * m->columns + j;
            if (!fills_up && weights[source] == 0)
                continue;
            positions[entry] = (uint16_t)(fills_up ? m->depth : i);
            memcpy(numbers + (size_t)entry++ * bytes, (const char *)stored->data + (size_t)source * bytes,
                   bytes);
        }
    }
    blob_release(stored);
    shape = shape_append(shape, ex_index(m->columns));
    Expr *decoder = at_position(m, decoder_of(m), ex_index(0), shape_last(index_over(shape)));
    node_add_field(node, shape, ex_replace(decoder, ex_acc(kept->dtype), field_of(kept).element));
}

Value *prepare_sparse(const Node *node, const CpuTarget *target)
{
    Matrix m;
    bool wanted = target->sparse_if_faster || target->sparse_if_smaller;
    if (!wanted || !describe_matrix(node, &target->cpu, &m) || !seems_sparse(&m))
        return NULL;
    Blob *weights = evaluated(m.weights.shape, m.weights.element);
    int64_t *counts = NEW_ARRAY(int64_t, m.columns);
    Node *copy = NULL;
    if (pays(node, &m, count_weights(&m, weights->data, counts), target)) {
        copy = node_copy(node);
        copy->attributes.algorithm = SPARSE;
        copy->fields.at[LEFT] = as_strided(node->fields.at[LEFT]);
        add_entries(copy, &m, weights->data, add_starts(copy, &m, counts));
    }
    blob_release(weights);
    return copy ? node_finish(copy) : NULL;
}
