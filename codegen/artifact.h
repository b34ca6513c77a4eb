/* Writing an artifact: the file that runtime/abi.h describes. lld links the code with the descriptor. The
 * weights pass through neither LLVM nor lld: they are put in afterwards. */
#ifndef NNC_CODEGEN_ARTIFACT_H
#define NNC_CODEGEN_ARTIFACT_H

#include "ir/graph.h"

typedef struct {
    Blob *data;
    int64_t offset; /* a multiple of 64, unless the weights are compressed */
} Weight;

typedef LIST(Weight) Weights;

/* See nnc_abi_packing. */
typedef struct {
    const char *decoder; /* a hidden symbol in the objects; NULL if the weights are not compressed */
    int64_t chunks, scratch_bytes, unpacked_bytes;
} Packing;

/* See nnc_abi_cuda_image and nnc_abi_cuda_kernel. */
typedef struct {
    int module, architecture;
    bool is_ptx;
    Blob *data;
} CudaImage;

typedef struct {
    const char *name;
    int module, threads, shared_bytes, arguments;
    bool is_check;
} CudaEntry;

typedef struct {
    int version; /* 0 for the CPU */
    LIST(CudaImage) images;
    LIST(CudaEntry) kernels;
} CudaCode;

/* All that an artifact holds besides the processor's code. */
typedef struct {
    const Graph *graph; /* ports, constants, metadata */
    Exprs symbols;      /* the inputs' SYMBOL expressions, in frame order */
    Weights weights;    /* by ascending offset. Gaps are zero, as are 256 bytes after the end */
    int64_t weight_bytes;
    Packing packing;
    bool *written_whole;   /* by output. False only for a state that every run appends to */
    Integers block_bounds; /* bytes, or NNC_ABI_UNBOUNDED */
    int64_t frame_slots, scratch_bound;
    Strings messages;
    Properties build;
    CudaCode cuda;
} Manifest;

/* The model's code for one kind of processor. */
typedef struct {
    const char *name;
    const char *entry;    /* a hidden symbol in the objects */
    uint64_t features;    /* NNC_ABI_X86_64_* */
    LIST(Blob *) objects; /* ELF relocatables, without imports, writable data or absolute addresses */
    Strings sites;
    const char *atlas; /* or NULL */
} CodePath;

typedef LIST(CodePath) CodePaths; /* best first */

/* The most that a size can be, or NNC_ABI_UNBOUNDED if it depends on a symbol that nobody has bounded, or
 * could be more than any machine holds. */
int64_t size_bound(Expr *size);

/* Replaces `path`, only on success. The same arguments give the same bytes. */
void write_artifact(const Manifest *manifest, CodePaths code, const char *path);

/* Likewise, with an object file made from an artifact. `symbol` is the name of its nnc_linked_model. */
void write_object(const char *artifact, const char *symbol, const char *path);

#endif
