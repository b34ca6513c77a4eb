/* Operators and functions are looked up by domain and name together, since one name may be in two domains. */
#include "frontend/model.h"

#include <string.h>

#include "support/text.h"

enum { FIRST_IR_WITH_OPSETS = 3 };

typedef struct {
    const char *domain, *name, *overload;
} Callee;

static const char *plain_domain(const char *domain)
{
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

static bool same_callee(const void *first, const void *second)
{
    const Callee *a = first, *b = second;
    return strcmp(plain_domain(a->domain), plain_domain(b->domain)) == 0 && strcmp(a->name, b->name) == 0 &&
           strcmp(a->overload, b->overload) == 0;
}

static uint64_t hash_callee(Callee callee)
{
    return hash_combine(hash_bytes(callee.name, strlen(callee.name)),
                        hash_bytes(callee.overload, strlen(callee.overload)));
}

static void *look_up(const Table *table, Callee callee)
{
    return table_find(table, hash_callee(callee), &callee, same_callee);
}

static void enter(Table *table, Callee callee, const void *definition)
{
    if (look_up(table, callee))
        fail("the function '%s' is defined twice", printable(callee.name));
    table_store(table, hash_callee(callee), duplicate(&callee, 1, sizeof callee), same_callee,
                (void *)definition);
}

Model *open_model(const char *path)
{
    Model *model = NEW(Model);
    model->source.path = path;
    model->file = read_model_file(&model->source);
    model->graph = NEW(Graph);
    Operators rows = all_operators();
    EACH (row, rows)
        enter(&model->operators, (Callee){operator_domain(row), row->type, ""}, row);
    for (size_t i = 0; i < model->file->n_functions; i++) {
        const OnnxFunction *function = model->file->functions[i];
        enter(&model->functions, (Callee){function->domain, function->name, function->overload}, function);
    }
    return model;
}

const OnnxFunction *find_function(const Model *model, const OnnxNode *node)
{
    return look_up(&model->functions, (Callee){node->domain, node->type, node->overload});
}

const Operator *find_operator(const Model *model, const OnnxNode *node)
{
    return look_up(&model->operators, (Callee){node->domain, node->type, ""});
}

static int64_t highest_opset(OnnxOpset *const *opsets, size_t count, const char *domain)
{
    int64_t highest = 0;
    for (size_t i = 0; i < count; i++)
        if (strcmp(plain_domain(opsets[i]->domain), domain) == 0 && opsets[i]->version > highest)
            highest = opsets[i]->version;
    return highest;
}

int64_t find_opset(const Model *model, const OnnxFunction *function, const OnnxNode *node)
{
    const char *domain = plain_domain(node->domain);
    int64_t opset = function ? highest_opset(function->opsets, function->n_opsets, domain) : 0;
    if (!opset)
        opset = highest_opset(model->file->opsets, model->file->n_opsets, domain);
    bool implied = *domain || (model->file->has_ir_version && model->file->ir_version < FIRST_IR_WITH_OPSETS);
    return opset ? opset : implied;
}

const char *qualified_type(const OnnxNode *node)
{
    return *plain_domain(node->domain) ? format("%s.%s", node->domain, node->type) : node->type;
}

const char *node_name(const OnnxNode *node)
{
    const char *name = node->name;
    for (size_t i = 0; !*name && i < node->n_outputs; i++)
        name = node->outputs[i];
    return name;
}
