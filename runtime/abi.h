/* The contract between an artifact and the runtime. Every later runtime loads every earlier artifact, so
 * these structures only ever grow at their ends, together with NNC_ABI_FORMAT.
 *
 * An artifact is an ELF shared object with no imports and no dynamic relocations: mapping its read-only
 * PT_LOAD segments is all that loading takes. A note (owner NNC_ABI_NOTE_OWNER) holds the descriptor, which
 * can be read and checked before anything is mapped. The code reaches the outside through nnc_abi_call. */
#ifndef NNC_RUNTIME_ABI_H
#define NNC_RUNTIME_ABI_H

#include <stdint.h>

#define NNC_ABI_FORMAT 1
#define NNC_ABI_NOTE_OWNER "nnc"
#define NNC_ABI_NOTE_TYPE 1
#define NNC_ABI_MAX_RANK 16
#define NNC_ABI_ALIGNMENT 64       /* of blocks and scratch */
#define NNC_ABI_WEIGHT_PADDING 256 /* zeros after the weights, since kernels may read past their end */
#define NNC_ABI_UNBOUNDED (-1)     /* a size that is not known in advance */

/* A note's contents are only 4-byte aligned: copy the descriptor out before reading it.
 * Offsets count bytes from the descriptor's first byte. */
typedef uint32_t nnc_abi_string; /* offset of NUL-terminated text */
typedef int64_t nnc_abi_address; /* distance in memory, once mapped, from the descriptor's first byte */

typedef struct {
    uint32_t offset; /* a multiple of 8 */
    uint32_t count;
} nnc_abi_list;

enum { NNC_ABI_START_UNKNOWN = -1, NNC_ABI_START_EMPTY = -2 };

/* A dynamic input size. The runtime reads it off the inputs and checks it. */
typedef struct {
    nnc_abi_string name;
    /* Its value in a state that has not started: that of the symbol with this index, or 0 (EMPTY), or only
     * what an input or another state says (UNKNOWN). */
    int32_t start;
    int64_t min, max; /* inclusive */
    int64_t likely;   /* what the code was tuned for */
    /* If there are addends, it is usually their sum plus `excess`. A run does not require that. */
    nnc_abi_list addends; /* uint32_t: symbols that have none themselves */
    int64_t excess;
} nnc_abi_symbol;

typedef struct {
    int64_t size;        /* -1 if dynamic */
    int32_t symbol;      /* index into `symbols`, or -1. Every dynamic input axis has one */
    nnc_abi_string name; /* empty if fixed */
} nnc_abi_axis;

typedef struct {
    nnc_abi_string name;
    int32_t dtype;     /* ONNX's number */
    nnc_abi_list axes; /* nnc_abi_axis */
    int64_t max_bytes; /* or NNC_ABI_UNBOUNDED */
    /* For an integer input that the model uses as an index, the valid values are below this; else 0. */
    int64_t index_limit;
} nnc_abi_port;

/* An input and an output that the runtime keeps from one run to the next. */
typedef struct {
    int32_t moved_axis;    /* the model's axis that both ports have first; the others keep their order */
    int32_t written_whole; /* by some runs; if 0, all of them append */
} nnc_abi_state;

/* Each stands for the whole level of the x86-64 psABI, including the operating system's support. */
enum { NNC_ABI_X86_64_V2 = 1 << 0, NNC_ABI_X86_64_V3 = 1 << 1, NNC_ABI_X86_64_V4 = 1 << 2 };

/* Sums of products of bytes, which no level includes. */
enum { NNC_ABI_X86_64_AVX_VNNI = 1 << 3, NNC_ABI_X86_64_AVX512_VNNI = 1 << 4, NNC_ABI_ARM_DOTPROD = 1 << 5 };

/* The model's code for one kind of processor. All else in the descriptor suits every path. */
typedef struct {
    nnc_abi_address entry; /* nnc_abi_entry */
    uint64_t features;     /* NNC_ABI_X86_64_* */
    nnc_abi_string name;
    nnc_abi_string atlas; /* JSON about the sites, or empty. Only the nnc command reads it */
    nnc_abi_list sites;   /* nnc_abi_string: a name for each `site` of `launch` */
} nnc_abi_path;

enum { NNC_ABI_IS_RANDOM = 1 << 0 /* the code reads `seed` */ };

typedef struct {
    nnc_abi_string key, value;
} nnc_abi_property;

/* CUDA kernels are compiled in modules. Each module has an image for each architecture, and one of PTX.
 * From sm_90 on, every kernel begins with griddepcontrol.wait, so the runtime may start it early. */
typedef struct {
    int32_t module;       /* they are numbered from 0 */
    int32_t architecture; /* 90 for sm_90 */
    int32_t is_ptx;       /* text that ends with NUL; otherwise a cubin */
    nnc_abi_list bytes;
} nnc_abi_cuda_image;

/* Its grid and its blocks have one dimension. Its only parameter is an array of eight-byte words: the address
 * of the context's nnc_abi_cuda_control, the address of the launch's scratch, then the arguments. */
typedef struct {
    nnc_abi_string name;
    int32_t module;
    int32_t threads, shared_bytes; /* of a block; the memory is dynamic */
    int32_t arguments;             /* at most NNC_ABI_CUDA_ARGUMENTS */
    int32_t is_check;              /* it may set `failed` */
} nnc_abi_cuda_kernel;

#define NNC_ABI_CUDA_ARGUMENTS 510
#define NNC_ABI_CUDA_COUNTERS 1024
#define NNC_ABI_CUDA_ALIGNMENT 16 /* of every address that the code is given */

/* Device memory that a context's kernels share. It starts as zeros, and is cleared once a failure has been
 * reported. */
typedef struct {
    int64_t failed; /* once a kernel has set this, the next three are as for `fail` */
    int64_t message, first, second;
    uint32_t counters[NNC_ABI_CUDA_COUNTERS]; /* each kernel leaves them zero */
} nnc_abi_cuda_control;

/* Compressed weights. Their format is the artifact's own affair. */
typedef struct {
    int64_t bytes; /* that are stored at `weights`; 0 if they are not compressed */
    /* An nnc_abi_kernel that is given no call. Its arguments are the addresses of those bytes, and of zeroed
     * memory for the weights. It may trust the bytes, so `weights_hash` is checked first. */
    nnc_abi_address decoder;
    int64_t tasks, scratch_bytes;
} nnc_abi_packing;

typedef struct {
    uint32_t format;
    uint32_t size; /* of the descriptor with its lists and strings; its last byte is NUL */
    /* XXH3-64 of the code, seeded with XXH3-64 of the descriptor's bytes after this field. */
    uint64_t checksum;
    uint64_t weights_hash; /* XXH3-64 of what is stored. Loading reads and checks only compressed weights */
    nnc_abi_address code, code_end;
    nnc_abi_address weights;
    int64_t weights_bytes;
    int64_t frame_slots;       /* length of nnc_abi_call.frame */
    int64_t max_scratch_bytes; /* for each thread, or NNC_ABI_UNBOUNDED */
    nnc_abi_list paths;        /* nnc_abi_path, best first */
    nnc_abi_list symbols;      /* nnc_abi_symbol */
    nnc_abi_list inputs;       /* nnc_abi_port */
    nnc_abi_list outputs;      /* nnc_abi_port */
    nnc_abi_list blocks;       /* int64_t: the most bytes each can be asked for, or NNC_ABI_UNBOUNDED */
    nnc_abi_list messages;     /* nnc_abi_string: for `fail` */
    nnc_abi_list constants;    /* nnc_abi_string: inputs of the source model that were compiled in */
    nnc_abi_list metadata;     /* nnc_abi_property: the source model's own */
    nnc_abi_list build;        /* nnc_abi_property: how the artifact was made */
    nnc_abi_list states;       /* nnc_abi_state: these are the last inputs and the last outputs */
    /* Of the NVRTC that compiled the kernels, such as 13000 for 13.0; or 0 if the model runs on the CPU. */
    int64_t cuda_version;
    nnc_abi_list cuda_images;  /* nnc_abi_cuda_image */
    nnc_abi_list cuda_kernels; /* nnc_abi_cuda_kernel */
    nnc_abi_packing packing;
    uint64_t flags; /* NNC_ABI_IS_* */
} nnc_abi_descriptor;

/* What the object file of `--emit obj` exports. The code lies as far from the descriptor as in an
 * artifact. */
struct nnc_linked_model {
    const char *descriptor;
    const void *weights;
};

/* Functions of the C library, in double precision, that the code has no version of. */
/* clang-format off */
#define NNC_ABI_MATH(UNARY, BINARY)                                                                          \
    UNARY(exp) UNARY(log) UNARY(tanh) UNARY(erf) UNARY(erfc) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin)    \
    UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(expm1)      \
    UNARY(log1p) BINARY(pow) BINARY(fmod)
/* clang-format on */

#define NNC_ABI_MATH_ENUM(name) NNC_ABI_MATH_##name,
enum { NNC_ABI_MATH(NNC_ABI_MATH_ENUM, NNC_ABI_MATH_ENUM) NNC_ABI_MATH_COUNT };

typedef struct nnc_abi_call nnc_abi_call;

/* Runs tasks [begin, end), which are independent of each other and of all other tasks of the launch. */
typedef void nnc_abi_kernel(nnc_abi_call *call, const int64_t *arguments, int64_t begin, int64_t end,
                            void *scratch);

/* Runs the model. Returns 0, or 1 as soon as a service has failed; the runtime knows why. */
typedef int64_t nnc_abi_entry(nnc_abi_call *call);

/* One run. Every member is eight bytes wide. */
struct nnc_abi_call {
    const void *weights;
    const void *const *inputs;
    int64_t *frame; /* the code's variables. On entry it starts with the values of `symbols` */
    uint64_t seed;  /* for random operators: differs from run to run */

    /* Returns the block, with room for `bytes` and its first `keep` bytes preserved, or NULL on failure
     * (never for 0 bytes). Blocks only grow. A negative size means that the arithmetic overflowed. */
    void *(*reserve)(nnc_abi_call *call, int64_t block, int64_t bytes, int64_t keep);

    /* Returns where to write an output of this shape, or NULL on failure (never for an empty shape).
     * Called once a run for each output. To append to a state, add the number of states to its output's
     * index: the memory then begins with the bytes of its input. */
    void *(*output)(nnc_abi_call *call, int64_t index, const int64_t *shape);

    /* Runs all tasks (there may be none) and waits for them. Fewer than `grain` tasks are not worth another
     * thread. Each thread gets `scratch_bytes` of its own. Returns 0, or 1 if that memory was not to be had
     * or the kernel called `fail`. */
    int64_t (*launch)(nnc_abi_call *call, int64_t site, nnc_abi_kernel *kernel, const int64_t *arguments,
                      int64_t tasks, int64_t grain, int64_t scratch_bytes);

    /* Reports bad input; the first report of a run counts. The message's first two "{}" stand for the two
     * details, and "{{" for "{". Called from the entry or from a launch of one task, so never
     * concurrently. */
    void (*fail)(nnc_abi_call *call, int64_t message, int64_t first, int64_t second);

    /* Applies an NNC_ABI_MATH_* function; unary ones ignore `y`. */
    double (*math)(int64_t function, double x, double y);

    /* With CUDA, the weights, inputs, blocks and outputs are on the device, and these replace `launch`. */

    /* Has one of `cuda_kernels` run after all earlier ones; there may be no blocks. It has `scratch_bytes` of
     * device memory while it runs. Returns 0, or 1 on failure. */
    int64_t (*enqueue)(nnc_abi_call *call, int64_t site, int64_t kernel, const int64_t *arguments,
                       int64_t blocks, int64_t scratch_bytes);

    /* Returns a copy of up to eight bytes as all earlier kernels leave them, which lasts until the next
     * service; or NULL on failure, that of one of those kernels included. */
    const void *(*fetch)(nnc_abi_call *call, const void *address, int64_t bytes);
};

#endif
