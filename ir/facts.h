/* What earlier checks and enclosing branches have established about symbols. A size such as n / 2 - 1 is not
 * negative once it has been checked, and knowing so keeps the sizes derived from it simple.
 *
 * Facts are kept only while the cursor has a table for them, which suits a graph that is built in order. */
#ifndef NNC_IR_FACTS_H
#define NNC_IR_FACTS_H

#include "ir/graph.h"

/* Notes that a condition holds in the rest of the cursor's region. Only comparisons of sizes are kept. */
void assume(Expr *condition);

/* Replaces the comparisons, minima and maxima that the facts decide. */
Expr *apply_facts(Expr *e);

#endif
