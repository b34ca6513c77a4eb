/* The CPU's own kernels for named operations on F32. Each has two halves: prepare_ rewrites the node into an
 * equivalent whose fields have the form that the kernel wants, and the other generates the kernel. */
#ifndef NNC_CODEGEN_CPU_KERNELS_H
#define NNC_CODEGEN_CPU_KERNELS_H

#include "codegen/cpu/narrow.h"
#include "codegen/cpu/tile.h"
#include "codegen/products.h"

/* Up to this many rows, each is done alone with wide vectors: a tile would mostly repeat them. */
enum { FEW_ROWS = 2 };

/* A prepared product's `algorithm`. */
enum {
    CONV_DIRECT,
    CONV_SKIPPING,
    CONV_WINOGRAD,
    CONV_DEPTHWISE,
    CONV_DEPTH_FIRST,
    BYTES,
    FLIPPED_BYTES,
    SPARSE
};

/* operands.c. What these build is computed now if it is constant, and otherwise at run time. */

/* The same field as a strided load, copied if it has to be. */
Field as_strided(Field field);

/* The same field [batch..., depth..., groups * columns], stored as panels of `width` columns: each holds all
 * of the depth, and is padded with zeros. */
Field as_panels(Field field, int batch_rank, int groups, int width);

/* A field [batch..., depth, columns] as the tile's B: in panels, unless it already serves as it is. Where
 * the condition `needed`, on symbols, does not hold, nothing is copied and the field must not be read. */
Field as_right_operand(Field field, const Cpu *cpu, Expr *rows, Expr *needed);

bool is_copied_at_run_time(Field field, const Cpu *cpu); /* by that, even for one row */

/* product.c */
Value *prepare_matmul(const Node *node, const Cpu *cpu, bool may_round_rows);
Kernels matmul_kernels(const Node *node, const Cpu *cpu);
Value *prepare_conv(const Node *node, const Cpu *cpu);
Kernels conv_kernels(const Node *node, const Cpu *cpu);

/* integers.c: products of I32. */
Value *prepare_integer_product(const Node *node, const Cpu *cpu); /* NULL unless its factors are bytes */
bool multiplies_bytes(const Node *prepared);
/* From the product that the prepared node's fields describe byte by byte. `group` is a conv's, else 0. */
Product as_byte_product(Kernel *k, const Node *node, Product product, Expr *group, const Cpu *cpu);

/* padding.c */
double share_of_work(const Node *node);   /* that is left of a conv if it skips padding; 1 if it should not */
void prepare_to_skip_padding(Node *node); /* a copy that is not finished */
Expr *is_inside(const Node *node, Index index, Index tap); /* of the term that conv_input gives */

/* winograd.c */
bool suits_winograd(const Node *node); /* whether it can run the conv at all */
/* Of the patches that suit a conv best, or 0 if it is quicker to do that share of its terms directly. */
int winograd_size(const Node *node, const Cpu *cpu, double direct_share);
Value *prepare_winograd(const Node *node, const Cpu *cpu, int size);
Kernels winograd_kernels(const Node *node, const Cpu *cpu);

/* volume.c: a conv over three axes as one over the last two, or NULL. Its result has the first two axes
 * merged. */
Node *as_planar_conv(const Node *node, const Cpu *cpu);

/* depthwise.c */
bool is_depthwise(const Node *node, const Cpu *cpu);
Value *prepare_depthwise(const Node *node);
Node *as_float_depthwise(const Node *node); /* of one on bytes, with the same results; or NULL */
Kernel *depthwise_kernel(const Node *node, const Cpu *cpu);

/* depth_first.c */
Value *prepare_depth_first(const Node *node, const Cpu *cpu); /* of a depthwise conv; NULL unless it pays */
Kernel *depth_first_kernel(const Node *node, const Cpu *cpu);

/* rows.c */
Kernel *softmax_kernel(const Node *node, const Cpu *cpu);
Kernel *norm_kernel(const Node *node, const Cpu *cpu);

/* attention.c */
Value *prepare_attention(const Node *node, const Cpu *cpu);
Kernels attention_kernels(const Node *node, const Cpu *cpu);

#endif
