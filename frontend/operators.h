/* The table of operators. Each file in frontend/operators/ holds one family's part of it. */
#ifndef NNC_FRONTEND_OPERATORS_H
#define NNC_FRONTEND_OPERATORS_H

#include "ir/graph.h"

typedef struct Import Import;

enum { ANY_NUMBER = INT32_MAX };

enum {
    /* `input` gives storage formats in their arithmetic type, and a first output of that type is cast back to
     * the type of the first input. So an operator of several steps rounds to f16 or bf16 only once. */
    WIDENED = 1,
    /* It is in the domain com.microsoft, not in the default one. */
    MICROSOFT = 2,
};

typedef struct {
    const char *type;
    Value *(*import)(Import *in);
    int most_inputs;
    int flags;
    ScalarOp op; /* tells apart the operators that share a function */
    /* Outside the standard, attributes are added without a new opset. So those operators list the ones that
     * they know, as "alpha|beta", and any other is refused. */
    const char *attributes;
} Operator;

/* The family `name` defines name_operators, which ends with a zeroed row. */
#define OPERATOR_FAMILIES(X)                                                                                 \
    X(activation)                                                                                            \
    X(arithmetic)                                                                                            \
    X(attention)                                                                                             \
    X(branch)                                                                                                \
    X(cast)                                                                                                  \
    X(constant)                                                                                              \
    X(detection)                                                                                             \
    X(einsum)                                                                                                \
    X(fused)                                                                                                 \
    X(fused_attention)                                                                                       \
    X(gather)                                                                                                \
    X(linear)                                                                                                \
    X(loop)                                                                                                  \
    X(loss)                                                                                                  \
    X(matrix)                                                                                                \
    X(normalize)                                                                                             \
    X(order)                                                                                                 \
    X(overlap)                                                                                               \
    X(pool)                                                                                                  \
    X(qlinear)                                                                                               \
    X(quantize)                                                                                              \
    X(random)                                                                                                \
    X(rearrange)                                                                                             \
    X(recurrent)                                                                                             \
    X(reduce)                                                                                                \
    X(reshape)                                                                                               \
    X(resize)                                                                                                \
    X(scatter)                                                                                               \
    X(sequence)                                                                                              \
    X(signal)                                                                                                \
    X(slice)                                                                                                 \
    X(stateful)                                                                                              \
    X(warp)

#define DECLARE_FAMILY(name) extern const Operator name##_operators[];
OPERATOR_FAMILIES(DECLARE_FAMILY)

typedef LIST(const Operator *) Operators;
Operators all_operators(void);

/* The default domain is "". */
const char *operator_domain(const Operator *row);

/* The newest opset of the operator's domain that nnc knows. */
int newest_opset(const Operator *row);

#endif
