/* Weights that take fewer bits than floats. */
#ifndef NNC_CODEGEN_CPU_NARROW_H
#define NNC_CODEGEN_CPU_NARROW_H

#include "codegen/cpu/cpu.h"
#include "codegen/kernel.h"

enum { WORD_BITS = 32 };

/* A matrix [depth, columns] that is (code - zero) * scale. */
typedef struct {
    Field words; /* U32 [words, columns], in panels */
    int bits;    /* of a code; 0 if the weights have no such form */
    Expr *zero, *scale;
    int64_t group; /* the neighbours along the depth that share those two, or 0 for all */
} CodedWeights;

/* Gives a copy of a matmul or conv its weights in panels of `width` columns: narrow ones as they are stored
 * if that pays, and others as floats. */
CodedWeights pack_weights(Node *product, int width);

bool keeps_narrow_weights(const Node *product); /* whether that would */

/* The lowest bit, in its word, of a channel's code. Where they can, the two halves of a word take turns. */
Expr *code_shift(Expr *channel, int bits);

/* stream.c: a matmul with coded weights, a row at a time. */

/* Beyond this it is quicker to decode the weights once. */
enum { STREAMED_ROWS = 3 };

/* Adds what that needs to the copy, if it can be done. It is quicker if the rows may be rounded to 16
 * bits. */
void prepare_to_stream(Node *matmul, CodedWeights weights, bool may_round);

bool is_streamed(const Node *prepared);
Kernel *stream_kernel(const Node *node, const Cpu *cpu);

#endif
