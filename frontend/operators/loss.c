/* Losses of scores [N, classes, ...] against labels [N, ...]. */
#include "frontend/integers.h"

typedef enum { MEAN, SUM, NONE } Reduction;

static Value *class_weights(const Import *in, Value *scores)
{
    Shape classes = TUPLE(scores->shape.at[1]);
    return has_input(in, 2) ? with_shape(input(in, 2), classes, "the weights")
                            : map(classes, ex_number(scores->dtype, 1));
}

static Expr *is_ignored(const Import *in, Expr *label)
{
    return has_attr(in, "ignore_index") ? ex_eq(label, ex_integer(I64, attr_int(in, "ignore_index", 0)))
                                        : ex_bool(false);
}

/* A mean is over the weights of the labels that count. */
static Value *likelihood_loss(const Import *in, Value *logs)
{
    Shape shape = shape_remove(logs->shape, 1);
    Value *labels = with_shape(input(in, 1), shape, "the labels"), *weights = class_weights(in, logs);

    Index at = index_over(shape);
    Expr *label = ex_cast(I64, ex_load(labels, at)), *ignored = is_ignored(in, label);
    Expr *chosen = checked_position(shape, ex_select(ignored, ex_integer(I64, 0), label), logs->shape.at[1]);
    Expr *weight = ex_load(weights, TUPLE(chosen)), *zero = ex_number(logs->dtype, 0);
    Expr *loss = ex_mul(ex_unary(NEG, ex_load(logs, shape_insert(at, 1, chosen))), weight);
    loss = ex_select(ignored, zero, loss);

    Reduction reduction = attr_choice(in, "reduction", "mean|sum|none");
    if (reduction == NONE)
        return map(shape, loss);
    Value *total = reduce_terms(ADD, NO_AXES, shape, loss);
    return reduction == SUM
               ? total
               : divide(total, reduce_terms(ADD, NO_AXES, shape, ex_select(ignored, zero, weight)));
}

static Value *scores_input(const Import *in)
{
    Value *scores = input(in, 0);
    need_rank(scores, 2, MAX_RANK, "the scores");
    return scores;
}

static Value *negative_log_likelihood_loss(Import *in)
{
    return likelihood_loss(in, scores_input(in));
}

static Value *softmax_cross_entropy_loss(Import *in)
{
    Value *scores = scores_input(in);
    int last = scores->shape.rank - 1;
    Value *logs = move_axis(apply_operator(in, "LogSoftmax", VALUES_OF(move_axis(scores, 1, last))), last, 1);
    set_output_like(in, 1, logs, 0);
    return likelihood_loss(in, logs);
}

const Operator loss_operators[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood_loss, 3, WIDENED},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss, 3, WIDENED},
    {0},
};
