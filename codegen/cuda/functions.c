/* The functions of an instance. One that gives a vector first makes the loads that can be a whole vector,
 * then loops over the lanes; the compiler unrolls that, and does once what all lanes share. */
#include "codegen/cuda/printer.h"
#include "codegen/homes.h"
#include "ir/index.h"

static const char *vector_type(DType dtype, int lanes)
{
    return format("Vector<%s, %d>", type_name(dtype), lanes);
}

static const char *parameter_list(const Instance *in, Index parameters, int lanes)
{
    Text text = {0};
    for (int i = 0; i < parameters.rank; i++) {
        const Expr *parameter = parameters.at[i];
        const char *declaration = is_constant(parameter) ? "i64"
                                  : parameter->op == ACC
                                      ? format("%s acc", vector_type(parameter->dtype, lanes))
                                      : table_get(&in->declarations, parameter);
        text_print(&text, "%s%s", i ? ", " : "", declaration);
    }
    return text_string(&text);
}

static Printer begin_function(Instance *in, const char *type, const char *name, const char *parameters)
{
    text_print(&in->members, "\n    DEVICE %s %s(%s) const\n    {\n", type, name, parameters);
    return (Printer){in, &in->members, .indent = 2, .lane = "0"};
}

static void end_function(const Printer *p)
{
    text_print(p->out, "    }\n");
}

void define_scalar(Instance *in, const char *name, Index parameters, Expr *value)
{
    value = expand_rare_casts(value);
    Printer p = begin_function(in, type_of_expr(value), name, parameter_list(in, parameters, 1));
    will_print(&p, value);
    print_line(&p, "return %s;", print_expr(&p, value));
    end_function(&p);
}

void define_size(Instance *in, const char *name, Expr *size)
{
    Printer p = {in, &in->members};
    print_line(&p, "    DEVICE %s %s() const { return %s; }", type_of_expr(size), name, print_expr(&p, size));
}

/* Vector loads. */

static Expr *first_position(const Expr *read)
{
    return ex_replace(read->args[0], lane(read->lanes), ex_index(0));
}

/* If a read goes through one aligned vector in order, how many lanes stay at each element; otherwise 0. */
static int vector_repeats(const Instance *in, const Expr *read)
{
    if (read->op != READ || read->lanes == 1)
        return 0;
    Expr *offset = ex_sub(read->args[0], first_position(read));
    int repeats = offset->op == FLOORDIV && is_constant(offset->args[1]) ? (int)offset->args[1]->low : 1;
    if (repeats < 1 || read->lanes % repeats || offset != ex_floordiv(lane(read->lanes), ex_index(repeats)))
        return 0;
    int size = dtype_bytes(read->dtype), count = read->lanes / repeats;
    int bytes = count * size < VECTOR_BYTES ? count * size : VECTOR_BYTES;
    bool aligned = alignment_of(in->k->buffers.at[read->id]) >= bytes &&
                   is_number(ex_mod(first_position(read), ex_index(bytes / size)), 0);
    return aligned ? repeats : 0;
}

static bool is_whole_vector(const Instance *in, const Expr *read)
{
    return vector_repeats(in, read) == 1;
}

static bool is_same_for_all_lanes(const Expr *e)
{
    return e->lanes == 1 && !ex_uses(e, ACC);
}

typedef struct {
    Expr *local, *read, *present;
} VectorLoad;

typedef LIST(VectorLoad) VectorLoads;

/* The part of an expression that is evaluated where `present` holds. */
typedef struct {
    Instance *in;
    VectorLoads *loads;
    Expr *present;
    Table done;
} Path;

static Expr *take_vector_loads(Path *path, Expr *e);

static Expr *take_from_side(const Path *path, Expr *condition, Expr *side)
{
    Expr *both = ex_uses(condition, READ) ? ex_guard(path->present, condition, ex_bool(false))
                                          : ex_and(path->present, condition);
    return take_vector_loads(&(Path){path->in, path->loads, both}, side);
}

static Expr *take_from_operands(Path *path, Expr *e)
{
    Expr *args[3] = {0};
    for (int i = 0; i < e->count; i++) {
        if (e->op != GUARD || i == 0)
            args[i] = take_vector_loads(path, e->args[i]);
        else if (is_same_for_all_lanes(e->args[0]))
            args[i] = take_from_side(path, i == 1 ? e->args[0] : ex_not(e->args[0]), e->args[i]);
        else
            args[i] = e->args[i];
    }
    return ex_rebuild(e, args);
}

/* Replaces the reads of whole vectors with locals. */
static Expr *take_vector_loads(Path *path, Expr *e)
{
    if (e->lanes == 1 || !ex_uses(e, READ))
        return e;
    Expr *result = table_get(&path->done, e);
    if (result)
        return result;
    if (vector_repeats(path->in, e) && (is_true(path->present) || !ex_uses(e->args[0], READ))) {
        result = new_local(path->in->k, e->dtype, e->lanes);
        table_put(&path->in->names, result, format("v%d", path->loads->count));
        PUSH(*path->loads, (VectorLoad){result, e, path->present});
    } else {
        result = take_from_operands(path, e);
    }
    table_put(&path->done, e, result);
    return result;
}

/* Prints them, and returns what is left to do for each lane. */
static Expr *print_vector_loads(Printer *p, Expr *value)
{
    VectorLoads loads = {0};
    will_print(&(Printer){p->in}, value); /* which sees whether it follows data */
    value = take_vector_loads(&(Path){p->in, &loads, ex_bool(true)}, value);
    will_print(p, value);
    EACH (load, loads) {
        will_print(p, first_position(load.read));
        will_print(p, load.present);
    }
    EACH (load, loads) {
        const char *address = print_address(p, load.read, first_position(load.read));
        const char *condition = is_true(load.present) ? "" : format(", %s", print_expr(p, load.present));
        int repeats = vector_repeats(p->in, load.read);
        const char *vector = format("load_vector<%d>(%s%s)", load.read->lanes / repeats, address, condition);
        print_line(p, "const auto v%d = %s;", load_at,
                   repeats > 1 ? format("repeat<%d>(%s)", repeats, vector) : vector);
    }
    return value;
}

static void begin_lanes(Printer *p, int lanes)
{
    if (lanes == 1)
        return;
    print_line(p, "UNROLLED_FOR (int lane = 0; lane < %d; lane++) {", lanes);
    p->indent++;
    p->lane = "lane";
}

static void end_lanes(Printer *p, int lanes)
{
    if (lanes == 1)
        return;
    p->indent--;
    print_line(p, "}");
}

void define_vector(Instance *in, const char *name, Index parameters, Expr *value, int lanes)
{
    const char *type = vector_type(value->dtype, lanes);
    Printer p = begin_function(in, type, name, parameter_list(in, parameters, lanes));
    value = print_vector_loads(&p, expand_rare_casts(value));
    if (value->op == LOCAL && value->dtype != BOOL) {
        print_line(&p, "return %s;", (const char *)table_get(&in->names, value));
    } else {
        print_line(&p, "%s result;", type);
        begin_lanes(&p, lanes);
        print_line(&p, "result[%s] = %s;", p.lane, print_expr(&p, value));
        end_lanes(&p, lanes);
        print_line(&p, "return result;");
    }
    end_function(&p);
}

static void define_store(Instance *in, Index parameters, Expr *place, int lanes)
{
    const char *list =
        format("%s, %s value", parameter_list(in, parameters, 1), vector_type(place->dtype, lanes));
    Printer p = begin_function(in, "void", "store", list);
    if (is_whole_vector(in, place)) {
        will_print(&p, first_position(place));
        print_line(&p, "store_vector(%s, value);", print_address(&p, place, first_position(place)));
    } else {
        will_print(&p, place);
        begin_lanes(&p, lanes);
        print_line(&p, "%s[%s] = value[%s];", buffer_name(in->k, (int)place->id),
                   print_expr(&p, place->args[0]), p.lane);
        end_lanes(&p, lanes);
    }
    end_function(&p);
}

void define_result(Instance *in, Index parameters, DType acc, Expr *place, Expr *value, int lanes)
{
    define_vector(in, "value", acc ? shape_append(parameters, ex_acc(acc)) : parameters, value, lanes);
    define_store(in, parameters, place, lanes);
}

/* Copies. */

static bool is_padded(const Expr *e)
{
    return e->op == GUARD && is_constant(e->args[2]) && e->args[2]->constant.i == 0 &&
           is_same_for_all_lanes(e->args[0]) && !ex_uses(e->args[1]->count ? e->args[1]->args[0] : e, READ);
}

bool is_copyable(const Instance *in, Expr *element, int lanes)
{
    return lanes * dtype_bytes(element->dtype) == VECTOR_BYTES &&
           is_whole_vector(in, is_padded(element) ? element->args[1] : element);
}

void define_source(Instance *in, const char *name, Index parameters, Expr *element)
{
    Expr *read = is_padded(element) ? element->args[1] : element;
    Expr *position = expand_rare_casts(first_position(read));
    Expr *present = expand_rare_casts(read == element ? ex_bool(true) : element->args[0]);
    Printer p = begin_function(in, "Source", name, parameter_list(in, parameters, 1));
    in->follows_data |= ex_uses(position, READ) || ex_uses(present, READ);
    will_print(&p, position);
    will_print(&p, present);
    const char *address = print_address(&p, read, position);
    print_line(&p, "return {%s, %s};", address, print_expr(&p, present));
    end_function(&p);
}

/* Records. */

static const char *member_type(const Record *record, int member)
{
    return type_of_expr(record->variables.at[member] ? record->variables.at[member]
                                                     : record->values.at[member]);
}

static void define_maker(Instance *in, const Record *record, const char *parameters)
{
    Printer p = begin_function(in, record->type, record->function, parameters);
    EACH (value, record->values)
        will_print(&p, value);
    print_line(&p, "%s made = {};", record->type);
    EACH (value, record->values)
        print_line(&p, "made.%s = %s;", record->names.at[value_at], print_expr(&p, value));
    print_line(&p, "return made;");
    end_function(&p);
}

Expr *define_record(Instance *in, const Record *record, Index parameters, bool overloaded)
{
    text_print(&in->members, "\n    struct %s {\n%s", record->type,
               record->constants ? record->constants : "");
    EACH (name, record->names)
        text_print(&in->members, "        %s %s;\n", member_type(record, name_at), name);
    text_print(&in->members, "    };\n");
    const char *list = parameter_list(in, parameters, 1);
    define_maker(in, record, overloaded ? format("%s, %s", record->type, list) : list);
    EACH (variable, record->variables)
        if (variable)
            table_put(&in->names, variable, format("at.%s", record->names.at[variable_at]));
    Expr *parameter = new_local(in->k, INDEX, 1);
    table_put(&in->declarations, parameter, format("const %s &at", record->type));
    return parameter;
}
