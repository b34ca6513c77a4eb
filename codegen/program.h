/* The program: the host code that computes sizes and addresses, follows control flow and launches kernels. */
#ifndef NNC_CODEGEN_PROGRAM_H
#define NNC_CODEGEN_PROGRAM_H

#include "codegen/artifact.h"
#include "codegen/kernel.h"
#include "support/table.h"

/* What the program needs from a target. */
typedef struct {
    Kernels (*kernels_for)(const Node *node, const void *context); /* for any node that computes */
    Kernel *(*check_kernel)(const Node *node, Expr *message);
    const void *context;
    bool on_device; /* tensors are out of the host's reach, and it does not wait for kernels */
    bool reuse_memory;
} Backend;

/* A place in the host code that launches a kernel. */
typedef struct {
    const Node *node;
    const Kernel *kernel;
    int number;  /* of the program's kernel that has the same code */
    Expr *flops; /* the node's, unless a later site runs with it and has them */
} Site;

/* A buffer of the workspace, and the sites that it lives through. */
typedef struct {
    Expr *bytes;
    int first, last;
    int64_t likely_offset; /* with all blocks laid end to end */
} Tenancy;

typedef LIST(Site) Sites;

typedef struct {
    Block host;      /* all its variables are symbols; the frame starts with the manifest's */
    Kernels kernels; /* distinct */
    Sites sites;     /* by the number that `launch` is given */
    Strings site_names;
    LIST(Tenancy) tenancies;
    Table slots; /* once it is compiled: for each symbol, its int64_t position in the frame */
    Manifest manifest;
    const char *tag; /* ends its symbols, to tell them from those for other processors */
    int likely_launches;
    int64_t likely_workspace_bytes;
    int64_t likely_live_bytes; /* the most of it that is in use at once */
} Program;

/* `earlier` is the manifest of the same model for other processors, or empty. The program's own takes it in:
 * they share equal weights, and its bounds hold for all. */
Program *build_program(Graph *graph, const Backend *backend, const Manifest *earlier);

const char *kernel_name(const Program *program, int number);

#endif
