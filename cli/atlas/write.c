/* A program's atlas. Expressions are interned, so equal ones become one formula. */
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/report.h"
#include "codegen/sites.h"
#include "ir/cost.h"

typedef struct {
    const Program *program;
    json_t *atlas;
    Table formulas, nodes; /* their numbers, by expression and by origin */
} Draft;

static json_t *list_of(const Draft *draft, const char *key)
{
    return json_object_get(draft->atlas, key);
}

static void append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) != 0)
        fail("out of memory");
}

static int add_numbered(json_t *list, json_t *item, Table *numbers, const void *key)
{
    int number = (int)json_array_size(list);
    append(list, item);
    table_put(numbers, key, duplicate(&number, 1, sizeof number));
    return number;
}

static bool is_arithmetic(const Expr *e)
{
    const uint64_t known = OP_BIT(ADD) | OP_BIT(SUB) | OP_BIT(MUL) | OP_BIT(FLOORDIV) | OP_BIT(MOD) |
                           OP_BIT(MIN) | OP_BIT(MAX) | OP_BIT(SELECT) | OP_BIT(EQ) | OP_BIT(LT) | OP_BIT(LE) |
                           OP_BIT(AND) | OP_BIT(OR) | OP_BIT(NOT) | OP_BIT(DIV) | OP_BIT(FLOOR) |
                           OP_BIT(CEIL) | OP_BIT(CAST);
    return known >> e->op & 1;
}

/* The rare size that is written with other operations keeps its likely value. */
static json_t *leaf(const Draft *draft, Expr *e)
{
    const int64_t *slot = e->op == SYMBOL ? table_get(&draft->program->slots, e) : NULL;
    if (slot)
        return json_pack("[s, I, I]", "slot", (json_int_t)*slot, (json_int_t)e->symbol->likely);
    return json_real(is_constant(e) ? constant_value(e) : (double)likely_value(ex_cast(INDEX, e)));
}

static int formula(Draft *draft, Expr *e)
{
    while (e->op == CAST && (is_float(e->dtype) || !is_float(e->args[0]->dtype))) /* the others truncate */
        e = e->args[0];
    const int *known = table_get(&draft->formulas, e);
    if (known)
        return *known;
    if (!is_arithmetic(e))
        return add_numbered(list_of(draft, "formulas"), leaf(draft, e), &draft->formulas, e);
    int operands[3] = {0};
    for (int i = 0; i < e->count; i++)
        operands[i] = formula(draft, e->args[i]);
    const char *pattern = e->count == 1 ? "[s, i]" : e->count == 2 ? "[s, i, i]" : "[s, i, i, i]";
    json_t *item = json_pack(pattern, scalar_ops[e->op].name, operands[0], operands[1], operands[2]);
    return add_numbered(list_of(draft, "formulas"), item, &draft->formulas, e);
}

static int node_number(Draft *draft, const Origin *source)
{
    const int *known = table_get(&draft->nodes, source);
    if (known)
        return *known;
    json_t *item = json_pack("[s, s]", valid_utf8(source->name), valid_utf8(source->type));
    return add_numbered(list_of(draft, "nodes"), item, &draft->nodes, source);
}

static void add_site(Draft *draft, const Site *site, Integers sources)
{
    static const char *const units[] = {
        [FLOAT_UNITS] = "float", [INTEGER_UNITS] = "integer", [HALF_UNITS] = "half"};
    json_t *entry = add_entry(draft->atlas, "sites");
    int flops = formula(draft, site->flops ? site->flops : ex_number(F64, 0));
    add_members(entry, "{s:s, s:[], s:[], s:s, s:i, s:i}", "kernel",
                kernel_name(draft->program, site->number), "nodes", "sources", "units",
                units[site_units(site)], "flops", flops, "bytes", formula(draft, site_traffic(site)));
    add_members(entry, "{s:i}", "runs",
                formula(draft, ex_and(site->kernel->condition, ex_lt(ex_index(0), site->kernel->tasks))));
    Origins origins = origin_sources(site->node->origin);
    EACH (origin, origins)
        append(json_object_get(entry, "nodes"), json_integer(node_number(draft, origin)));
    EACH (source, sources)
        append(json_object_get(entry, "sources"), json_integer(source));
    Written written = site_result(site);
    if (written.argument < 0)
        return;
    int start = formula(draft, written.start);
    add_members(entry, "{s:{s:i, s:i, s:i, s:i}}", "writes", "argument", written.argument, "dtype",
                written.dtype, "start", start, "count", formula(draft, written.count));
}

const char *write_atlas(const Program *program)
{
    Draft draft = {program, owned_json(json_object())};
    add_members(draft.atlas, "{s:[], s:[], s:[], s:[]}", "nodes", "formulas", "sites", "buffers");
    Integers *sources = site_sources(program->sites);
    EACH (site, program->sites)
        add_site(&draft, &site, sources[site_at]);
    EACH (tenancy, program->tenancies)
        if (tenancy.first <= tenancy.last)
            add_members(add_entry(draft.atlas, "buffers"), "{s:i, s:i, s:i, s:I}", "first", tenancy.first,
                        "last", tenancy.last, "bytes", formula(&draft, tenancy.bytes), "likely_offset",
                        (json_int_t)tenancy.likely_offset);
    const char *text = compact_json(draft.atlas);
    clean_up_now(draft.atlas);
    return text;
}
