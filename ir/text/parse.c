/* Parses a graph, line by line. Each node is placed as it is read, so their order is kept, dead ones
 * included. */
#include <math.h>

#include "ir/text.h"
#include "ir/text/reader.h"
#include "ir/text/syntax.h"
#include "ir/verify.h"
#include "support/table.h"
#include "support/text.h"

typedef struct {
    Reader reader;
    Strings visible; /* the names of values in the open regions */
    Graph *graph;
    Values outputs;
} Parser;

typedef struct {
    DType dtype;
    Shape shape;
} Type;

static void parse_region(Parser *p, Node *owner);

static int64_t read_integer(Reader *r)
{
    return read_scalar(r, I64).i;
}

static Type read_type(Reader *r)
{
    DType dtype = read_dtype(r);
    if (dtype == INDEX)
        fail("no tensor has type index");
    return (Type){dtype, read_shape(r)};
}

static void end_line(Lexer *lexer)
{
    if (!at_line_end(lexer))
        lexer_expected(lexer, "the end of the line");
    skip_line_ends(lexer);
}

static void define(Table *table, const char *name, void *definition)
{
    if (table_get_name(table, name))
        fail("%s is defined twice", printable(name));
    table_put_name(table, name, definition);
}

static void define_value(Parser *p, const char *name, Value *value)
{
    define(&p->reader.values, name, value);
    PUSH(p->visible, name);
}

static Values read_values(Reader *r)
{
    Values values = {0};
    if (r->lexer.kind == TOKEN_VALUE) {
        do
            PUSH(values, read_value(r));
        while (lexer_accept(&r->lexer, ","));
    }
    return values;
}

/* Attributes and constants. */

static void read_window(Reader *r, int *sizes)
{
    lexer_expect(&r->lexer, "[");
    for (int axis = 0; list_continues(r, axis, "]"); axis++) {
        if (axis == MAX_WINDOW_RANK)
            fail("a window has more than %d axes", MAX_WINDOW_RANK);
        sizes[axis] = (int)read_scalar(r, I32).i;
    }
}

static void read_attribute(Reader *r, Attributes *attributes)
{
    const AttributeInfo *info = attribute_infos;
    while (info->name && !lexer_accept(&r->lexer, info->name))
        info++;
    if (!info->name)
        lexer_expected(&r->lexer, "an attribute");
    if (info->form != AS_FLAG)
        lexer_expect(&r->lexer, "=");
    void *at = (char *)attributes + info->offset;
    switch (info->form) {
    case AS_FLAG: *(bool *)at = true; break;
    case AS_INTEGER: *(int *)at = (int)read_scalar(r, I32).i; break;
    case AS_WINDOW: read_window(r, at); break;
    case AS_REAL: *(double *)at = read_scalar(r, F64).f; break;
    case AS_OPERATION: *(ScalarOp *)at = find_scalar_op(lexer_take(&r->lexer, TOKEN_WORD)); break;
    case AS_STRING: *(const char **)at = lexer_take(&r->lexer, TOKEN_STRING); break;
    }
}

static void read_elements(Reader *r, DType dtype, int64_t count, void *data)
{
    int64_t given = 0;
    lexer_expect(&r->lexer, "{");
    for (skip_line_ends(&r->lexer); list_continues(r, given > 0, "}"); skip_line_ends(&r->lexer)) {
        if (given > 0 && lexer_accept(&r->lexer, "...")) {
            for (int64_t next = 0; given < count; given++)
                scalar_write(dtype, data, given, scalar_read(dtype, data, next++));
            continue;
        }
        if (given == count)
            fail("the constant has too many elements");
        scalar_write(dtype, data, given++, read_scalar(r, dtype));
    }
    if (given < count)
        fail("the constant has too few elements");
}

/* Floats are uniform over the range; integers are too, its ends included. */
static void draw_elements(Reader *r, DType dtype, int64_t count, void *data)
{
    uint64_t seed = (uint64_t)read_integer(r);
    double low = is_float(dtype) || is_signed(dtype) ? -1 : 0, high = 1;
    if (r->lexer.kind == TOKEN_NUMBER || looking_at(&r->lexer, "-")) {
        low = read_scalar(r, F64).f;
        lexer_expect(&r->lexer, "..");
        high = read_scalar(r, F64).f;
    }
    int bits = is_storage(dtype) ? 10 : 53; /* these casts intern expressions, so keep the values few */
    for (int64_t i = 0; i < count; i++) {
        double share = ldexp((double)(hash_combine(seed, (uint64_t)i) >> (64 - bits)), -bits);
        Scalar x = {.f =
                        is_float(dtype) ? low + share * (high - low) : floor(low + share * (high - low + 1))};
        x = is_storage(dtype) ? ex_number(dtype, x.f)->constant : scalar_apply(CAST, F64, dtype, &x);
        scalar_write(dtype, data, i, x);
    }
}

static Blob *read_data(Reader *r, const Value *value)
{
    int64_t count = static_count(value->shape);
    if (count < 0)
        fail("a constant needs a static shape");
    if (looking_at(&r->lexer, "hash"))
        fail("the constant was printed without its elements");
    Blob *data = blob_new((size_t)(count * dtype_bytes(value->dtype)));
    (lexer_accept(&r->lexer, "random") ? draw_elements : read_elements)(r, value->dtype, count, data->data);
    return data;
}

/* Nodes. */

/* Whether the line starts with the names of what a node defines. */
static bool at_definitions(const Lexer *lexer)
{
    if (at_line_end(lexer))
        return false;
    Lexer ahead = lexer_peek(lexer);
    return looking_at(&ahead, "=") || looking_at(&ahead, ",");
}

static bool at_whole_value(const Lexer *lexer)
{
    if (lexer->kind != TOKEN_VALUE)
        return false;
    Lexer ahead = lexer_peek(lexer);
    return !looking_at(&ahead, "[");
}

static void read_field(Reader *r, Node *node)
{
    Field field = {0};
    if (at_whole_value(&r->lexer)) {
        field = field_of(read_value(r));
    } else {
        if (looking_at(&r->lexer, "["))
            field.shape = read_shape(r);
        DType acc = node->fields.count > SOURCE ? acc_type(node) : NO_TYPE;
        field.element = read_expr(r, (Setting){field.shape, acc});
    }
    node_add_field(node, field.shape, field.element);
}

static void read_further_fields(Reader *r, Node *node)
{
    while (looking_at(&r->lexer, "[") || (r->lexer.kind == TOKEN_VALUE && !at_definitions(&r->lexer))) {
        read_field(r, node);
        end_line(&r->lexer);
    }
}

static void read_origin(Reader *r, Node *node)
{
    if (!lexer_accept(&r->lexer, "@"))
        return;
    do {
        const char *type = read_name(r);
        node->origin = origin_merge(node->origin, origin_new(read_name(r), type));
    } while (lexer_accept(&r->lexer, ","));
}

/* The type of `acc` follows from the fields on later lines, so these are read before the result's. */
static void parse_computing(Reader *r, Node *node)
{
    Type type = read_type(r);
    Lexer head = r->lexer;
    while (!at_line_end(&r->lexer))
        lexer_next(&r->lexer);
    end_line(&r->lexer);
    node_add_field(node, type.shape, NULL);
    read_further_fields(r, node);

    Lexer end = r->lexer;
    r->lexer = head;
    lexer_blame(&head);
    if (node->op != OP_MAP && node->fields.count <= SOURCE)
        fail("%s needs fields", ops[node->op].name);
    DType acc = acc_type(node);
    bool bare = acc && (at_line_end(&head) || looking_at(&head, "@"));
    Expr *element = bare ? ex_acc(acc) : read_expr(r, (Setting){type.shape, acc, type.dtype});
    if (element->dtype != type.dtype)
        fail("the result has type %s, not %s", dtype_name(element->dtype), dtype_name(type.dtype));
    node->fields.at[RESULT].element = element;
    read_origin(r, node);
    end_line(&r->lexer);
    r->lexer = end;
}

static void parse_other(Parser *p, Node *node, int results)
{
    Reader *r = &p->reader;
    for (int i = 0; i < results; i++) {
        if (i > 0)
            lexer_expect(&r->lexer, ",");
        Type type = read_type(r);
        node_add_result(node, type.dtype, type.shape);
    }
    if (node->op == OP_CONST && results > 0)
        node->attributes.data = read_data(r, node->results.at[0]);
    if (ops[node->op].fields)
        read_field(r, node);
    if (!ops[node->op].fields || lexer_accept(&r->lexer, "with"))
        node->arguments = read_values(r);
    read_origin(r, node);
    while (lexer_accept(&r->lexer, "{"))
        parse_region(p, node);
    end_line(&r->lexer);
    read_further_fields(r, node);
}

static Op read_op(Lexer *lexer)
{
    for (Op op = OP_CONST; op < OP_COUNT; op++)
        if (lexer_accept(lexer, ops[op].name))
            return op;
    lexer_expected(lexer, "an operation");
}

static void parse_node(Parser *p)
{
    Reader *r = &p->reader;
    Lexer start = r->lexer;
    Strings names = {0};
    Exprs symbols = {0};
    if (at_definitions(&r->lexer)) {
        do {
            if (r->lexer.kind == TOKEN_VALUE)
                PUSH(names, lexer_next(&r->lexer));
            else
                PUSH(symbols, find_symbol(r, read_name(r)));
        } while (lexer_accept(&r->lexer, ","));
        lexer_expect(&r->lexer, "=");
    }
    Node *node = node_new(read_op(&r->lexer));
    node->symbols = symbols;
    if (lexer_accept(&r->lexer, "("))
        for (int count = 0; list_continues(r, count, ")"); count++)
            read_attribute(r, &node->attributes);
    if (has_property(node, COMPUTES))
        parse_computing(r, node);
    else
        parse_other(p, node, names.count);

    lexer_blame(&start);
    node_finish(node);
    place(node);
    verify_node(node);
    if (names.count != node->results.count)
        fail("%s defines one value, not %d", ops[node->op].name, names.count);
    for (int i = 0; i < names.count; i++)
        define_value(p, names.at[i], node->results.at[i]);
    lexer_blame(&r->lexer);
}

/* Regions and the graph. */

/* A symbol may have the name of a keyword. */
static bool accept_keyword(Lexer *lexer, const char *keyword)
{
    return looking_at(lexer, keyword) && !at_definitions(lexer) && lexer_accept(lexer, keyword);
}

static Value *parse_param(Parser *p, const char *name)
{
    lexer_expect(&p->reader.lexer, ":");
    Type type = read_type(&p->reader);
    Value *param = region_param(type.dtype, type.shape);
    define_value(p, name, param);
    return param;
}

static void parse_region(Parser *p, Node *owner)
{
    Lexer *lexer = &p->reader.lexer;
    int outer = p->visible.count;
    enter_nested(&p->reader);
    PUSH(owner->regions, region_open());
    skip_line_ends(lexer);
    for (; accept_keyword(lexer, "param"); end_line(lexer))
        parse_param(p, lexer_take(lexer, TOKEN_VALUE));
    while (!accept_keyword(lexer, "yield"))
        parse_node(p);
    region_close(read_values(&p->reader));
    skip_line_ends(lexer);
    lexer_expect(lexer, "}");
    while (p->visible.count > outer)
        table_put_name(&p->reader.values, p->visible.at[--p->visible.count], NULL);
    leave_nested(&p->reader);
}

static void parse_symbol(Reader *r)
{
    const char *name = read_name(r);
    int64_t low = 0, high = INT32_MAX;
    if (!at_line_end(&r->lexer) && !looking_at(&r->lexer, "likely")) {
        low = read_integer(r);
        lexer_expect(&r->lexer, "..");
        high = read_integer(r);
    }
    if (low > high)
        fail("the range of %s is empty", printable(name));
    int64_t likely = lexer_accept(&r->lexer, "likely") ? read_integer(r) : 1;
    define(&r->symbols, name, ex_symbol(name, low, high, likely));
}

static Port read_port(Reader *r, const char *name, const Value *value)
{
    Type type = lexer_accept(&r->lexer, "as") ? read_type(r) : (Type){value->dtype, value->shape};
    Port port = {name, type.dtype, type.shape};
    if (lexer_accept(&r->lexer, "limit"))
        port.index_limit = read_integer(r);
    if (lexer_accept(&r->lexer, "state")) {
        port.role = PORT_STATE;
    } else if (lexer_accept(&r->lexer, "appends")) {
        port.role = PORT_APPENDING_STATE;
        port.moved_axis = (int)read_integer(r);
    }
    if (!lexer_accept(&r->lexer, "axes"))
        return port;
    lexer_expect(&r->lexer, "[");
    for (int axis = 0; list_continues(r, axis, "]"); axis++) {
        if (axis == port.shape.rank)
            fail("there are more names than axes");
        port.axis_names[axis] = lexer_accept(&r->lexer, "_") ? NULL : lexer_take(&r->lexer, TOKEN_STRING);
    }
    return port;
}

/* Returns false if the line is a node. */
static bool parse_declaration(Parser *p)
{
    Reader *r = &p->reader;
    Lexer *lexer = &r->lexer;
    if (accept_keyword(lexer, "symbol")) {
        parse_symbol(r);
    } else if (accept_keyword(lexer, "seed")) {
        p->graph->seed = find_symbol(r, read_name(r));
    } else if (accept_keyword(lexer, "compiled")) {
        PUSH(p->graph->constants, read_name(r));
    } else if (accept_keyword(lexer, "metadata")) {
        const char *key = read_name(r);
        PUSH(p->graph->metadata, (Property){key, read_name(r)});
    } else if (accept_keyword(lexer, "input")) {
        const char *value_name = lexer_take(lexer, TOKEN_VALUE);
        const char *name = read_name(r);
        PUSH(p->graph->inputs, read_port(r, name, parse_param(p, value_name)));
    } else if (accept_keyword(lexer, "output")) {
        const char *name = read_name(r);
        Value *value = read_value(r);
        PUSH(p->outputs, value);
        PUSH(p->graph->outputs, read_port(r, name, value));
    } else {
        return false;
    }
    end_line(lexer);
    return true;
}

Graph *parse_graph(const char *text)
{
    Cursor outside = *cursor();
    *cursor() = (Cursor){0};
    Parser p = {.reader.lexer = lexer_open(text), .graph = NEW(Graph)};
    p.graph->body = region_open();
    skip_line_ends(&p.reader.lexer);
    while (p.reader.lexer.kind != TOKEN_END)
        if (!parse_declaration(&p))
            parse_node(&p);
    region_close(p.outputs);
    *cursor() = outside;
    set_failure_context(p.reader.lexer.about);
    verify_graph(p.graph);
    return p.graph;
}
