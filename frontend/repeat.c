/* The body is first built for the very shapes that the loop starts with. Each size that it changes becomes a
 * symbol, and the body is built again, until it changes no other. */
#include "frontend/repeat.h"

#include "frontend/form.h"
#include "frontend/scope.h"
#include "ir/control.h"
#include "ir/facts.h"
#include "support/text.h"

/* In one nest of loops, where their numbers multiply. */
enum { MOST_RETRIES = 4096 };

typedef LIST(Form) Forms;

/* Widens the forms to cover the items, and returns whether they did already. */
static bool cover(Forms forms, Items items, const Expr *iteration)
{
    bool covered = true;
    EACH (form, forms) {
        const char *what = format("carried value %d", form_at);
        forms.at[form_at] = join_forms(form, form_of(items.at[form_at], iteration), what);
        covered &= same_form(form, forms.at[form_at]);
    }
    return covered;
}

static Values parts_of(Forms forms, Progress progress, bool conditional)
{
    Values parts = {0};
    if (conditional)
        PUSH(parts, scalar(progress.goes_on ? progress.goes_on : ex_bool(true)));
    EACH (form, forms)
        take_apart(form, progress.carried.at[form_at], &parts);
    EACH (layer, progress.stacked)
        PUSH(parts, layer);
    return parts;
}

/* Leaves the cursor in the body, whose first param is for the condition. */
static Progress build_body(const Import *in, Loop *loop, Forms forms, Step *step, void *context)
{
    Cursor outside = *cursor();
    Model *model = in->scope->model;
    if (!model->iterations.count)
        model->retries = 0;
    for (;; *cursor() = outside) {
        loop->body = region_open();
        loop->varying = (Exprs){0};
        region_param(BOOL, NO_AXES);
        assume(ex_lt(loop->iteration, loop->limit));
        Items carried = {0};
        EACH (form, forms)
            PUSH(carried, declare_item(form, &loop->varying));
        PUSH(model->iterations, loop->iteration);
        Progress next = step(in, context, loop->iteration, carried);
        model->iterations.count--;
        if (cover(forms, next.carried, loop->iteration))
            return next;
        if (++model->retries > MOST_RETRIES)
            fail("loops that change the shapes of what they carry are nested too deeply");
    }
}

Progress repeat(const Import *in, Expr *limit, Progress start, Step *step, void *context)
{
    Expr *zero = ex_index(0);
    limit = start.goes_on ? ex_select(start.goes_on, limit, zero) : limit;
    Loop loop = {bind_index(ex_max(limit, zero), 0, MAX_EXTENT)};
    loop.iteration = ex_symbol("t", 0, loop.limit->high > 1 ? loop.limit->high : 1, 1);
    Forms forms = {0};
    EACH (item, start.carried)
        PUSH(forms, form_of(item, loop.iteration));

    Progress next = build_body(in, &loop, forms, step, context);
    loop.conditional = next.goes_on && !is_true(next.goes_on);
    if (!loop.conditional && loop.limit->low >= MAX_EXTENT)
        fail("the loop never ends");
    if (!loop.conditional)
        loop.body->params = values_from(loop.body->params.at + 1, loop.body->params.count - 1);
    region_close(parts_of(forms, next, loop.conditional));
    loop.initial = parts_of(forms, (Progress){start.carried}, loop.conditional);

    Values results = build_loop(loop);
    Progress end = {.stacked = values_from(results.at + loop.conditional, results.count - loop.conditional)};
    EACH (form, forms)
        PUSH(end.carried, put_together(form, &end.stacked));
    return end;
}
