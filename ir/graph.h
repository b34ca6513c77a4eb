/* The graph: SSA values, the nodes that define them, and regions of nodes in execution order.
 *
 * A node reads tensors through fields. A field is a tensor given as a function of its index: a shape, and an
 * expression in the variables 0 .. rank-1 that may load from any values. Fusion is then substitution, and
 * works alike for every operation. A node that computes has its result as field 0, in which `acc` stands for
 * what the operation gave at that index; so every operation has an epilogue.
 *
 * A new node floats. It joins the end of its region when it is placed, after the nodes that it needs. So the
 * order of a region never depends on the order in which C evaluates arguments, and a value that was built in
 * vain costs nothing. Nodes with effects are placed as they are built. */
#ifndef NNC_IR_GRAPH_H
#define NNC_IR_GRAPH_H

#include "ir/shape.h"
#include "support/blob.h"
#include "support/table.h"

/* Enumerator, name, number of fields (-1: any), and properties. After the result, the fields are:
 *
 *   reduce     term [result..., reduced...]. Combines the terms of each result.
 *   scan       x. Combines each element with all before it on the last axis.
 *   sort       keys. The I64 positions that put the last axis in order: stable, with NaN largest. If the
 *              result's last axis is shorter, it holds the first of them.
 *   scatter    base, update, position (an INDEX, shaped as update). Starts from base; then, in order, each
 *              update replaces or combines with the element at that flat position. A negative one is skipped.
 *   concat     the parts, joined along `axis`.
 *   matmul     a [batch..., M, K], b [batch..., K, N].
 *   conv       x [N, space..., C], already padded; w [window..., C / groups, M]. Gives [N, space..., M].
 *   softmax    x, over the last axis.
 *   norm       x. Over the last axis, subtracts the mean if `centred`, then divides by the square root of the
 *              mean square plus `epsilon`.
 *   attention  q [batch..., M, D], k [batch..., D, N], v [batch..., N, E], score and weight [batch..., M, N].
 *              Gives weight(softmax(score(q k))) v, where score and weight are expressions of `acc`.
 *
 * These have no result field:
 *
 *   reshape    Its one operand under another shape; never a copy.
 *   check      condition and two INDEX details. Ends the run with `message` where the condition is false.
 *   bind       A scalar INDEX, which becomes the value of the node's symbol and must lie in its range.
 *   if         A scalar bool. Runs one of its two regions, and has its results.
 *   loop       A scalar INDEX: the most iterations. See `Loop` in ir/control.h. */
enum { COMPUTES = 1, NAMED = 2, HAS_EFFECT = 4 };
#define OPS(X)                                                                                               \
    X(PARAM, param, 0, 0)                                                                                    \
    X(CONST, const, 0, 0)                                                                                    \
    X(MAP, map, 1, COMPUTES)                                                                                 \
    X(REDUCE, reduce, 2, COMPUTES)                                                                           \
    X(SCAN, scan, 2, COMPUTES)                                                                               \
    X(SORT, sort, 2, COMPUTES)                                                                               \
    X(SCATTER, scatter, 4, COMPUTES)                                                                         \
    X(CONCAT, concat, -1, COMPUTES | NAMED)                                                                  \
    X(MATMUL, matmul, 3, COMPUTES | NAMED)                                                                   \
    X(CONV, conv, 3, COMPUTES | NAMED)                                                                       \
    X(SOFTMAX, softmax, 2, COMPUTES | NAMED)                                                                 \
    X(NORM, norm, 2, COMPUTES | NAMED)                                                                       \
    X(ATTENTION, attention, 6, COMPUTES | NAMED)                                                             \
    X(RESHAPE, reshape, 0, 0)                                                                                \
    X(CHECK, check, 3, HAS_EFFECT)                                                                           \
    X(BIND, bind, 1, HAS_EFFECT)                                                                             \
    X(IF, if, 1, HAS_EFFECT)                                                                                 \
    X(LOOP, loop, 1, HAS_EFFECT)

#define OP_ENUMERATOR(enumerator, name, fields, properties) OP_##enumerator,
typedef enum { OPS(OP_ENUMERATOR) OP_COUNT } Op;

typedef struct {
    const char *name;
    int fields;
    int properties;
} OpInfo;

extern const OpInfo ops[OP_COUNT];

/* Positions of fields. */
enum { RESULT = 0, SOURCE = 1, LEFT = 1, RIGHT = 2 };
enum { SCATTER_BASE = 1, SCATTER_UPDATE, SCATTER_POSITION };
enum { QUERY = 1, KEY, VALUES, SCORE, WEIGHT };

typedef struct Node Node;
typedef struct Region Region;
typedef LIST(Value *) Values;
typedef LIST(Node *) Nodes;

struct Value {
    DType dtype;
    Shape shape;
    Node *node;
    int number;         /* unique, in order of creation */
    int uses;           /* by nodes and region results. It guides cost only, and may be too high */
    Value *replacement; /* set by a rewrite, for the users that it has not reached yet */
    const Exprs *known; /* private to ir/known.c */
    Expr *home;         /* private to codegen/homes.c */
    int slot;           /* private to ir/graph.c */
};

typedef struct {
    Shape shape;
    Expr *element;
} Field;

enum { MAX_WINDOW_RANK = 6 };

typedef struct {
    ScalarOp
        combine; /* reduce, scan, scatter: ADD, MUL, MIN, MAX, AND or OR; CONSTANT makes scatter replace */
    int axis;    /* concat */
    int groups;  /* conv */
    int strides[MAX_WINDOW_RANK], dilations[MAX_WINDOW_RANK];
    bool descending;     /* sort */
    bool centred;        /* norm */
    bool conditional;    /* loop */
    int candidate;       /* what -O3 chose (codegen/candidates.h), or 0 */
    int algorithm;       /* conv, matmul: what a back end has prepared it for */
    double epsilon;      /* norm */
    const char *message; /* check: as `fail` in the artifact ABI takes it */
    Blob *data;          /* const: shared, and never written again */
} Attributes;

/* Where a node came from: one node of the source model, or two origins merged. */
typedef struct Origin {
    const char *name, *type;
    const struct Origin *first, *second;
    bool incidental;
} Origin;

struct Node {
    Op op;
    LIST(Field) fields;
    Attributes attributes;
    Values arguments; /* reshape: its operand. loop: the first values of what it carries */
    LIST(Region *) regions;
    Values results;
    Exprs symbols; /* that it defines */
    const Origin *origin;
    Expr *flops; /* in code generation: the work of the nodes that it was prepared from, or NULL */

    Values operands; /* derived: each value that it or its regions need from outside, once */
    Region *region;
    bool placed;
};

/* Nodes in a region may use the values and symbols of the regions around it. */
struct Region {
    Region *parent;
    Values params;
    Nodes nodes; /* params are not among them */
    Values results;
};

/* An input or output as the user sees it. Types narrower than a byte cross the boundary packed, so then the
 * value is a flat U8 tensor; otherwise type and shape are the value's. */
typedef struct {
    const char *name;
    DType dtype;
    Shape shape;
    const char *axis_names[MAX_RANK]; /* outputs: the model's labels for dynamic axes, where it has any */
    int64_t index_limit;              /* inputs: see nnc_abi_port */
    /* States come last, in the same order among the inputs and the outputs. Both ports of one that appends
     * have the model's `moved_axis`, along which it grows, as their first. */
    enum { PORT_ORDINARY, PORT_STATE, PORT_APPENDING_STATE } role;
    int moved_axis;
} Port;

typedef LIST(Port) Ports;

typedef struct {
    const char *key, *value;
} Property;

typedef LIST(Property) Properties;

typedef struct {
    Region *body;
    Ports inputs, outputs; /* for the body's params and results. An input's axis is a constant or a symbol */
    Expr *seed;            /* a symbol that differs from run to run, or NULL */
    Strings constants;     /* inputs of the source model that were compiled in */
    Properties metadata;
    Properties provenance; /* of the source model, for the artifact to record */
} Graph;

int state_count(const Graph *graph);

/* Where new nodes go, and what they are attributed to. */
typedef struct {
    Region *region;
    const Origin *origin;
    Table *facts; /* see ir/facts.h; may be NULL */
} Cursor;

Cursor *cursor(void);

/* Starts a region inside the cursor's (if any), and moves the cursor into it. To abandon it, restore the
 * cursor. */
Region *region_open(void);
Value *region_param(DType dtype, Shape shape);

/* Places the results, and moves the cursor out again. */
void region_close(Values results);

/* A floating node at the cursor. Fill it in, then finish it. */
Node *node_new(Op op);
void node_add_field(Node *node, Shape shape, Expr *element);
Value *node_add_result(Node *node, DType dtype, Shape shape);

/* A floating copy of a node without regions, which has no results yet. */
Node *node_copy(const Node *node);

/* Derives the operands, and for a node that computes its result, which it returns. Places a node that has an
 * effect. */
Value *node_finish(Node *node);

/* Derives the operands again, after a change to fields, arguments or regions. */
void node_update(Node *node);

void place(Node *node);

void *constant_data(const Value *constant);
int result_position(const Value *value); /* among its node's results */
bool has_property(const Node *node, int property);
bool has_epilogue(const Node *node); /* it computes, and its result is more than `acc` */
DType acc_type(const Node *node);

/* The field that is the whole of `value`, and the element of a field at an index. */
Field field_of(Value *value);
Expr *field_at(Field field, Index index);

const Origin *origin_new(const char *name, const char *type);
const Origin *origin_merge(const Origin *first, const Origin *second);

/* Marks a view that only changes a layout, and returns it. A node that absorbs it does not stem from its
 * origin. */
Value *incidental(Value *view);

/* The source nodes behind an origin, each once. */
typedef LIST(const Origin *) Origins;
Origins origin_sources(const Origin *origin);

/* Values from a list of them: VALUES_OF(a, b). */
#define VALUES_OF(...) values_from((Value *[]){__VA_ARGS__}, LENGTH(((Value *[]){__VA_ARGS__})))
Values values_from(Value *const *items, int count);

#endif
