/* Reading an atlas, and working out its formulas. Each is computed once for a frame. */
#include <math.h>
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/report.h"
#include "runtime/model.h"

struct Memo {
    ScalarOp op; /* CONSTANT, SYMBOL for a slot, or an operation */
    size_t operands[3];
    double likely, value;
    int64_t binding; /* for which `value` holds */
};

static size_t index_at(const json_t *list, size_t position)
{
    return (size_t)json_integer_value(json_array_get(list, position));
}

static void require_sound(bool condition)
{
    if (!condition)
        fail("the artifact's description of its kernels is missing or damaged: compile it again");
}

static struct Memo read_formula(const json_t *formula, size_t number, int64_t frame_slots)
{
    struct Memo memo = {CONSTANT, .likely = json_number_value(formula)};
    const char *name = json_string_value(json_array_get(formula, 0));
    if (!name)
        return memo;
    if (strcmp(name, "slot") == 0) {
        require_sound(index_at(formula, 1) < (size_t)frame_slots);
        return (struct Memo){SYMBOL, {index_at(formula, 1)}, json_number_value(json_array_get(formula, 2))};
    }
    while (memo.op < SCALAR_OP_COUNT && strcmp(scalar_ops[memo.op].name, name) != 0)
        memo.op++;
    require_sound(memo.op != CONSTANT && memo.op != SYMBOL && memo.op < SCALAR_OP_COUNT);
    for (int i = 0; i < LENGTH(memo.operands); i++) {
        memo.operands[i] = index_at(formula, (size_t)i + 1);
        require_sound(memo.operands[i] < number);
    }
    return memo;
}

Atlas *read_atlas(const char *text, int64_t frame_slots)
{
    const json_t *root = owned_json(json_loads(text, 0, NULL));
    Atlas *atlas = NEW(Atlas);
    *atlas = (Atlas){json_object_get(root, "nodes"), json_object_get(root, "formulas"),
                     json_object_get(root, "sites"), json_object_get(root, "buffers"), .binding = 1};
    require_sound(json_is_array(atlas->sites));
    atlas->site_count = (int)json_array_size(atlas->sites);
    atlas->memos = NEW_ARRAY(struct Memo, json_array_size(atlas->formulas));
    for (size_t i = 0; i < json_array_size(atlas->formulas); i++)
        atlas->memos[i] = read_formula(json_array_get(atlas->formulas, i), i, frame_slots);
    for (size_t i = 0; i < json_array_size(atlas->buffers); i++) {
        const json_t *buffer = json_array_get(atlas->buffers, i);
        require_sound(0 <= number_at(buffer, "first") &&
                      number_at(buffer, "first") <= number_at(buffer, "last") &&
                      number_at(buffer, "last") < atlas->site_count);
    }
    return atlas;
}

Atlas *model_atlas(const nnc_model *model)
{
    const nnc_abi_descriptor *descriptor = model->descriptor;
    Atlas *atlas = read_atlas(text_of(descriptor, model->path->atlas), descriptor->frame_slots);
    require_sound((uint32_t)atlas->site_count == model->path->sites.count);
    return atlas;
}

void bind_frame(Atlas *atlas, const int64_t *frame)
{
    atlas->frame = frame;
    atlas->binding++;
}

static double apply(ScalarOp op, double a, double b, double c)
{
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL:
    case AND: return a * b;
    case DIV: return a / b;
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    case CAST: return trunc(a);
    case FLOORDIV: return b != 0 ? floor(a / b) : 0;
    case MOD: return b != 0 ? a - floor(a / b) * b : 0;
    case MIN: return fmin(a, b);
    case MAX:
    case OR: return fmax(a, b);
    case SELECT: return a != 0 ? b : c;
    case EQ: return a == b;
    case LT: return a < b;
    case LE: return a <= b;
    case NOT: return a == 0;
    default: return NAN;
    }
}

static double evaluate(Atlas *atlas, size_t number)
{
    struct Memo *memo = &atlas->memos[number];
    if (memo->op == CONSTANT || memo->op == SYMBOL)
        return memo->op == SYMBOL && atlas->frame ? (double)atlas->frame[memo->operands[0]] : memo->likely;
    if (memo->binding != atlas->binding) {
        memo->value = apply(memo->op, evaluate(atlas, memo->operands[0]), evaluate(atlas, memo->operands[1]),
                            evaluate(atlas, memo->operands[2]));
        memo->binding = atlas->binding;
    }
    return memo->value;
}

double formula_at(Atlas *atlas, const json_t *object, const char *key)
{
    size_t number = (size_t)json_integer_value(json_object_get(object, key));
    double value = number < json_array_size(atlas->formulas) ? evaluate(atlas, number) : 0;
    return isfinite(value) ? fmin(fmax(value, 0), 0x1p62) : 0;
}

const json_t *atlas_site(const Atlas *atlas, int64_t site)
{
    return json_array_get(atlas->sites, (size_t)site);
}
