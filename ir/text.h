/* The text form of the IR, for people and for tests. Parsing what was printed gives the same text again.
 *
 *     symbol batch 0..2147483647 likely 1     # all symbols come first; range and `likely` may be left out
 *     symbol n 0..8
 *     symbol step
 *     input %x "x": f32[batch, 8]
 *     %bias = const f32[4] {1, 2, ...}        # `...` repeats the list
 *     %w = const f32[8, 4] random 7 -1..1     # a seed and a range, which may be left out
 *     %y = matmul f32[batch, 4] $0 = acc + %bias[i1]; $0 * tanh($0)
 *         %x
 *         [8, 4] %w[i0, i1] * 2.0
 *     %sum = reduce(combine=add) f32[] @ ReduceSum "its origin"
 *         %y
 *     n = bind min(max(index(%sum[]), 0), 8)
 *     %z, step = loop f32[] n with %sum {
 *         param %carried: f32[]
 *         %next = map f32[] %carried[] + f32(step)
 *         yield %next
 *     }
 *     %flat = reshape f32[batch * 4] %y
 *     output "z" %z
 *
 * A node names the values and symbols that it defines. Then come its operation, attributes that are not zero,
 * result types, first field, arguments, origins and regions. Each further field has a line of its own: a
 * shape and an expression of the variables i0, i1, ..., or just a value. A bare `acc` is left out.
 *
 * Scalar operations are calls or infix; `f32(x)` is a cast, and `bitcast(u32, x)` a bitcast. A literal has
 * the type of the operand beside it, or else is an index or an f32. In hexadecimal it gives the bits.
 * `$0 = e;` names an expression. The operator `%` needs a space after it. Line ends matter, except inside
 * brackets and after `,` or `;`. Indentation does not.
 *
 * The rest of a graph is written `seed SYMBOL`, `compiled "input"` and `metadata "key" "value"`. A port may
 * end with `as TYPE`, `limit N`, `state` or `appends AXIS`, and `axes ["name", _]`. */
#ifndef NNC_IR_TEXT_H
#define NNC_IR_TEXT_H

#include "ir/graph.h"

/* For messages: symbols go by their plain names. */
const char *show_expr(Expr *e);
const char *show_shape(Shape shape); /* such as [batch, 3, 224, 224] */

typedef struct {
    bool whole_constants; /* otherwise large ones are only named by their hash, and cannot be parsed */
    bool origins;
} PrintOptions;

const char *print_graph(const Graph *graph, PrintOptions options);
const char *print_dot(const Graph *graph);

/* Fails with the line and the reason. The graph has been verified. */
Graph *parse_graph(const char *text);

#endif
