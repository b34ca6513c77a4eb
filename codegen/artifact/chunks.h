/* The format of compressed weights. Only the encoder and the artifact's own decoder know it, so it may change
 * without the runtime.
 *
 * A directory comes first, then the chunks, each of which is part of one weight. A chunk's elements are split
 * into planes of bytes, which are coded from the most significant down, with rANS. A byte of a lower plane
 * has one of two contexts: whether its element's top byte is zero, which it is in a pruned weight. A chunk is
 * a run of 16-bit words:
 *
 *     STATES states, each as its low and its high word. They take turns, one byte each
 *     for each plane:
 *         for each context: a count, and that many frequencies, of the bytes from 0 up
 *         the words that refill the states */
#ifndef NNC_CODEGEN_ARTIFACT_CHUNKS_H
#define NNC_CODEGEN_ARTIFACT_CHUNKS_H

#include "codegen/artifact.h"
#include "codegen/kernel.h"

enum { STATES = 4, CONTEXTS = 2, WORD_BITS = 16 };
enum { SLOT_BITS = 12, SLOTS = 1 << SLOT_BITS }; /* the sum of a context's frequencies */
enum { LEAST_STATE = 1 << WORD_BITS };

/* An entry of the directory. */
typedef struct {
    int64_t from, to; /* in bytes, among the packed weights and the unpacked */
    int64_t bytes;    /* unpacked */
    int64_t planes;   /* 0 if it is stored as it is */
} Chunk;

/* A copy of the manifest whose weights are the directory and the chunks. */
Manifest encode_weights(const Manifest *manifest);

/* The kernel of nnc_abi_packing. */
Kernel *weight_decoder(int64_t chunks);

#endif
