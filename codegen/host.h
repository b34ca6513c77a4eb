/* The state of writing the host program, shared by its straight code (program.c, host.c), its outputs
 * (outputs.c) and its control flow (control.c). */
#ifndef NNC_CODEGEN_HOST_H
#define NNC_CODEGEN_HOST_H

#include "codegen/program.h"

typedef struct Route Route;

/* Where a value that leaves its region is computed: in an output, or `offset` bytes after `base`. */
typedef struct {
    const Route *output;
    Expr *base, *offset;
    Expr *block; /* that must first be reserved into `base`, keeping what lies before the value; or NULL */
} Destination;

typedef struct {
    const Backend *backend;
    Program *program;
    Writer code;
    Table addresses;      /* by the value that a reshape chain starts from */
    Table weights;        /* addresses by blob */
    Table contents;       /* the same, by the blob's bytes */
    Table destinations;   /* by each value that is computed straight into one */
    Table kernel_numbers; /* by key */
    Table kernel_cache;   /* see cached_kernels */
    Expr *message;        /* tells a check's kernel what to report, so that equal checks share one */
    int64_t live_bytes;   /* likely, at the node in hand, in its region and those around it */
} Host;

Expr *host_variable(void);
void host_set(Host *host, Expr *symbol, Expr *value); /* the value may load */
Expr *host_let(Host *host, Expr *value);

/* Comes first, so that they keep their offsets. */
void adopt_weights(Host *host, Weights weights);

Expr *address_of(Host *host, Value *value);
void set_address(Host *host, const Value *value, Expr *address);

/* Turns loads into reads of their addresses. */
Expr *host_lower(Host *host, Expr *e);

/* Returns the number of a new block of memory that is never asked for more than `bound` bytes. */
Expr *new_block(Host *host, int64_t bound);
void host_reserve(Host *host, Expr *address, Expr *block, Expr *bytes, Expr *keep);

Expr *new_message(Host *host, const Node *node, const char *text);
void host_check(Host *host, const Node *node, Expr *condition, const char *text, Expr *first, Expr *second);

/* Fails the run if the size of the value, which is about to be given memory, overflows. */
void check_size(Host *host, const Value *value);

void host_launch(Host *host, const Node *node, Kernel *kernel);
void host_compute(Host *host, const Node *node);
void host_copy(Host *host, Expr *address, Value *value);

/* Whether a node of the region computes all of the value's memory, and has no destination for it yet. */
bool can_be_directed(const Host *host, const Region *region, Value *value);
void direct(Host *host, Value *value, Destination destination);
Expr *claim(Host *host, const Value *value, const Destination *destination); /* returns its address */

/* Decides which values are the outputs' memory, and adds copies where none can be. */
void route_outputs(Host *host, Graph *graph);
bool is_output(const Host *host, const Value *value);
Expr *claim_output(Host *host, const Value *value);

/* The node, whose results have their addresses, without the part that a state already holds. */
const Node *left_to_compute(Host *host, const Node *node);

/* Whether the value is a stacked result of a loop, whose size is known before that starts. */
bool is_fixed_stack(const Value *value);

void write_region(Host *host, Region *region);
void write_if(Host *host, const Node *node);
void write_loop(Host *host, const Node *node);

#endif
