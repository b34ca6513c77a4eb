/* The steps that attention operators share, on tensors [batch, heads, positions, size]. Between the two
 * products there is only a softmax and elementwise work, which the passes fuse into one kernel. */
#ifndef NNC_FRONTEND_HEADS_H
#define NNC_FRONTEND_HEADS_H

#include "frontend/import.h"

enum { BATCH_AXIS, HEAD_AXIS, POSITION_AXIS, SIZE_AXIS };
enum { QUERY_AXIS = 2, KEY_AXIS }; /* of scores */

/* An attribute that counts heads, and must be there. */
Expr *attr_heads(const Import *in, const char *name);

/* From [batch, positions, heads * size], and back. */
Value *split_heads(Value *x, Expr *heads);
Value *merge_heads(Value *x);

/* x after the cache in input k, if there is one; and the length of that cache. */
Value *after_past(const Import *in, int k, Value *x);
Expr *past_length(const Import *in, int k);

/* The product of x with y, each head of which serves a group of x's. */
Value *grouped_product(Value *x, Value *y);

/* x times the attribute `scale`, which if absent or 0 is one over the root of `size`. */
Value *scaled_for(const Import *in, Value *x, Expr *size);

/* The scaled products of queries and keys. */
Value *scores_of(const Import *in, Value *q, Value *k);

/* Squeezed into the range that the attribute `softcap` gives, if any. */
Value *soft_capped(const Import *in, Value *scores);

/* Minus infinity where a condition on index_over(scores->shape) is false. */
Value *masked(Value *scores, Expr *visible);

/* Whether a key comes no later than the query, when the first query is at position `start`. */
Expr *is_causal(Shape scores, Expr *start);

/* The positions [batch, count] that follow each other from an index, which may depend on the batch. */
Value *positions_from(Expr *start, Expr *batch, Expr *count);

/* Turns pairs at the front of each head by angles [batch, positions, pairs]. A pair is two neighbours if
 * `interleaved`, and otherwise has one element in each half. */
Value *rotate(Value *x, Value *cosines, Value *sines, bool interleaved);

/* The same, with the angles of `positions` in the tables that are inputs k and k + 1. */
Value *rotate_by_table(const Import *in, int k, Value *x, Value *positions, bool interleaved);

#endif
