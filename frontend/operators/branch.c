/* If. Exporters write branches that suit only some sizes, and branches whose results differ in rank. Then one
 * branch is built, after a check that it is the one to take. */
#include <string.h>

#include "frontend/form.h"
#include "frontend/scope.h"
#include "frontend/sequence.h"
#include "ir/control.h"
#include "ir/facts.h"
#include "support/text.h"

typedef struct {
    const Import *in;
    const char *name;
    Expr *condition; /* under which it is taken */
    Region *region;  /* not closed yet */
    Items results;
    const char *failure;
} Branch;

static Items branch_results(const Import *in, const char *name)
{
    Items results = import_subgraph(in, name, (Items){0});
    if (results.count != in->outputs.count)
        fail("%s has %d outputs, but the node has %d", name, results.count, in->outputs.count);
    return results;
}

static void build_branch(void *argument)
{
    Branch *branch = argument;
    branch->region = region_open();
    assume(branch->condition);
    branch->results = branch_results(branch->in, branch->name);
}

static Branch try_branch(const Import *in, const char *name, Expr *condition)
{
    Branch branch = {in, name, condition};
    Model *model = in->scope->model;
    Cursor outside = *cursor();
    int loops = model->iterations.count;
    branch.failure = attempt(build_branch, &branch);
    *cursor() = outside;
    model->iterations.count = loops;
    if (branch.failure && model->source.decoding) /* a damaged file is refused at once */
        fail_again(branch.failure);
    return branch;
}

/* A failure without the file's name, as the message of a check. */
static const char *as_message(const Import *in, const char *failure)
{
    const char *file = format("%s: ", printable(in->scope->model->source.path));
    Text message = {0};
    text_print(&message, "it takes a branch that could not be compiled: ");
    for (failure += strncmp(failure, file, strlen(file)) == 0 ? strlen(file) : 0; *failure; failure++)
        text_append(&message, *failure == '{' ? "{{" : failure, *failure == '{' ? 2 : 1);
    return text_string(&message);
}

static Items insist_on(Branch branch, const char *message)
{
    Values needed = {0};
    EACH (item, branch.results) {
        Sequence sequence = item.sequence ? *item.sequence : (Sequence){0};
        Values parts = VALUES_OF(item.tensor, item.present, sequence.data, sequence.shapes);
        EACH (part, parts)
            if (part)
                PUSH(needed, part);
        EACH (element, sequence.list)
            PUSH(needed, element);
    }
    require(branch.condition, message, NULL, NULL);
    inline_region(branch.region, needed);
    return branch.results;
}

/* Takes the branch that the likely sizes take. If data decides, the lower rank is the special case. */
static Items guess_branch(const Import *in, Branch then, Branch otherwise, bool then_is_higher)
{
    bool likely =
        ex_uses(then.condition, LOAD) ? then_is_higher : likely_value(ex_cast(INDEX, then.condition));
    Branch chosen = likely != overrules_guess(&in->scope->model->guesses) ? then : otherwise;
    return insist_on(chosen, format("its branches differ in rank, so only %s was compiled, but the other is "
                                    "needed; pin the sizes that decide it with --dim or --shape",
                                    chosen.name));
}

static void close_branch(Branch branch, const Form *forms)
{
    Values parts = {0};
    cursor()->region = branch.region;
    EACH (result, branch.results)
        take_apart(forms[result_at], result, &parts);
    region_close(parts);
}

static Form result_form(Branch branch, int k, const Expr *mark)
{
    cursor()->region = branch.region;
    Form form = form_of(branch.results.at[k], mark);
    cursor()->region = branch.region->parent;
    return form;
}

static Items merge_branches(const Import *in, Branch then, Branch otherwise, const Expr *mark)
{
    Form *forms = NEW_ARRAY(Form, in->outputs.count);
    for (int k = 0; k < in->outputs.count; k++) {
        Form first = result_form(then, k, mark), second = result_form(otherwise, k, mark);
        if (ranks_differ(first, second))
            return guess_branch(in, then, otherwise, first.shape.rank > second.shape.rank);
        forms[k] = join_forms(first, second, format("output %d", k));
    }
    close_branch(then, forms);
    close_branch(otherwise, forms);
    Values parts = build_if(then.condition, then.region, otherwise.region);
    Items results = {0};
    for (int k = 0; k < in->outputs.count; k++)
        PUSH(results, put_together(forms[k], &parts));
    return results;
}

static Items choose_branch(const Import *in, Expr *condition)
{
    if (is_constant(condition))
        return branch_results(in, is_true(condition) ? "then_branch" : "else_branch");
    need_attr(in, "then_branch");
    need_attr(in, "else_branch");
    Expr *mark = ex_symbol("mark", 0, 1, 0);
    Branch then = try_branch(in, "then_branch", condition);
    Branch otherwise = try_branch(in, "else_branch", ex_not(condition));
    if (then.failure && otherwise.failure)
        fail_again(then.failure);
    if (then.failure || otherwise.failure)
        return insist_on(then.failure ? otherwise : then,
                         as_message(in, then.failure ? then.failure : otherwise.failure));
    return merge_branches(in, then, otherwise, mark);
}

static Value *branch_on(Import *in)
{
    in->outputs = choose_branch(in, condition_of(input(in, 0)));
    return NULL;
}

const Operator branch_operators[] = {{"If", branch_on, 1}, {0}};
