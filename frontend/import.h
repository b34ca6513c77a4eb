/* What an operator's function sees: one node's inputs and attributes. It calls the IR's builders and returns
 * the node's first output. Whatever is wrong with the node, `fail`: the message will name it.
 *
 * To add an operator, write such a function in frontend/operators/ and give it a row in that file's table. */
#ifndef NNC_FRONTEND_IMPORT_H
#define NNC_FRONTEND_IMPORT_H

#include "frontend/operators.h"
#include "frontend/tensor.h"
#include "ir/build.h"

typedef enum {
    ITEM_ABSENT, /* an input that was left out */
    ITEM_TENSOR,
    ITEM_SEQUENCE,
    ITEM_NOTHING, /* an optional that is known to be empty */
} ItemKind;

typedef struct Sequence Sequence;

/* What a name in the model stands for. */
typedef struct {
    ItemKind kind;
    Value *tensor;
    const Sequence *sequence;
    Value *present; /* in an optional, a scalar bool; else NULL */
} Item;

typedef LIST(Item) Items;
typedef struct Scope Scope;

struct Import {
    const OnnxNode *node;
    const Operator *row; /* NULL in a call of a local function */
    int opset;           /* of the node's domain */
    Items inputs, outputs;
    Scope *scope;
};

Item tensor_item(Value *tensor);

/* Inputs. Those without a fallback fail if the input is absent. */
bool has_input(const Import *in, int k);
void need_inputs(const Import *in, int count); /* the first so many */
void need_input(const Import *in, int k);
Item input_item(const Import *in, int k); /* of an optional, its element, which is required */
Value *input(const Import *in, int k);
Value *optional_input(const Import *in, int k);                 /* or NULL */
Expr *input_scalar(const Import *in, int k);                    /* its one element, which may load */
Expr *optional_scalar(const Import *in, int k, Expr *fallback); /* an empty tensor is absent too */

/* The one element of a tensor of bools, which may load. */
Expr *condition_of(Value *x);

/* Outputs. Only wanted ones need setting; a function that sets the first itself returns NULL. */
bool wants_output(const Import *in, int k);
void set_output(Import *in, int k, Value *tensor);
void set_output_like(Import *in, int k, Value *tensor, int like); /* in the stored type of that input */

/* Attributes. An absent list is empty. */
typedef enum {
    ATTR_FLOAT = 1,
    ATTR_INT = 2,
    ATTR_STRING = 3,
    ATTR_TENSOR = 4,
    ATTR_GRAPH = 5,
    ATTR_FLOATS = 6,
    ATTR_INTS = 7,
    ATTR_STRINGS = 8,
    ATTR_SPARSE = 11,
    ATTR_TYPE = 13,
} AttributeKind;

const OnnxAttribute *attribute(const Import *in, const char *name, AttributeKind kind); /* or NULL */
bool has_attr(const Import *in, const char *name);
void need_attr(const Import *in, const char *name);
void refuse_attr(const Import *in, const char *name); /* an integer that is supported only as 0 */
int64_t attr_int(const Import *in, const char *name, int64_t fallback);
int attr_positive(const Import *in, const char *name, int fallback); /* a fallback of 0 makes it required */
double attr_float(const Import *in, const char *name, double fallback);
Integers attr_ints(const Import *in, const char *name);
int attr_axis(const Import *in, const char *name, int fallback, int rank); /* counted from the front */
DType attr_dtype(const Import *in, const char *name, DType fallback);      /* NO_TYPE makes it required */
Value *attr_tensor(const Import *in, const char *name);                    /* or NULL */

/* The position of a string among choices such as "constant|reflect|edge". The first is the default. */
int attr_choice(const Import *in, const char *name, const char *choices);

/* Imports a graph attribute at the cursor, and returns its outputs. It sees the names around the node. */
Items import_subgraph(const Import *in, const char *name, Items arguments);

/* The first output of an operator's newest version, on these inputs (NULL is absent) and the node's
 * attributes. */
Value *apply_operator(const Import *in, const char *type, Values inputs);
Value *apply_microsoft_operator(const Import *in, const char *type, Values inputs);

/* Axes and ranks. */
int checked_axis(int64_t axis, int rank); /* counted from the front */
Axes axes_from(int first, int rank);
void need_rank(const Value *x, int low, int high, const char *what);

/* x under a shape that it is required to have. */
Value *with_shape(Value *x, Shape shape, const char *what);

/* A storage format as its arithmetic type. */
Value *widen(Value *x);

/* With axes of 1 appended, so that it broadcasts from axis 1 of a tensor of this rank. */
Value *per_channel(Value *x, int rank);

/* What lies at one valid position of an axis, without that axis. */
Value *layer_at(Value *x, int axis, Expr *position);

Value *reversed(Value *x, int axis);
Value *flat(Value *x);

/* The columns are the axes from `axis` on. */
Value *as_matrix(Value *x, int axis);

/* A binary operation in which only y may be broadcast. */
Value *onto(ScalarOp op, Value *x, Value *y);
Expr *load_onto(const Value *x, Value *y); /* the element of y that it would use */

/* Whether an element is the minimum or maximum that was found. If it is NaN, so is the extreme. */
Expr *attains(Expr *element, Expr *extreme);

double largest_finite(DType dtype); /* of a float type */

#endif
