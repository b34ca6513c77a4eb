/* Einsum, as products of two operands at a time from the left. An axis is named by a character, so a list of
 * axes is a string. Those that "..." stands for get characters that no letter has. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "frontend/import.h"
#include "frontend/wire.h"
#include "support/text.h"

static const char unnamed_labels[MAX_RANK + 1] = "0123456789!#$%&*";

typedef struct {
    Value *value;
    const char *labels;
} Term;

typedef LIST(Term) Terms;

typedef struct {
    Expr *of[UCHAR_MAX + 1];
} Sizes;

/* The distinct labels that are in `set`, or with `wanted` false those that are not. */
static const char *filter(const char *labels, const char *set, bool wanted)
{
    Text kept = {0};
    for (const char *label = labels; *label; label++)
        if (strchr(labels, *label) == label && (strchr(set, *label) != NULL) == wanted)
            text_append(&kept, label, 1);
    return text_string(&kept);
}

static Shape shape_for(const Sizes *sizes, const char *labels)
{
    Shape shape = {0};
    for (; *labels; labels++)
        shape = shape_append(shape, sizes->of[(unsigned char)*labels]);
    return shape;
}

/* Parsing. */

static const char *last_unnamed(int count)
{
    return unnamed_labels + MAX_RANK - count;
}

static const char *read_letters(const char **text)
{
    const char *start = *text;
    while (isascii(**text) && isalpha(**text))
        ++*text;
    return format("%.*s", (int)(*text - start), start);
}

static bool skip(const char **text, const char *token)
{
    bool found = strncmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

static Term read_operand(const char **text, Value *x)
{
    const char *front = read_letters(text);
    bool open = skip(text, "...");
    const char *back = read_letters(text);
    int named = (int)(strlen(front) + strlen(back));
    need_rank(x, named, open ? MAX_RANK : named, "an operand of this equation");
    return (Term){x, format("%s%s%s", front, last_unnamed(x->shape.rank - named), back)};
}

/* Unless it is spelled out, it has the unnamed axes, and then in order the letters that occur once. */
static const char *read_result(const char **text, const char *all)
{
    const char *unnamed = filter(unnamed_labels, all, true);
    if (skip(text, "->")) {
        const char *front = read_letters(text), *middle = skip(text, "...") ? unnamed : "";
        return format("%s%s%s", front, middle, read_letters(text));
    }
    const char *result = unnamed;
    for (int letter = 'A'; letter <= 'z'; letter++)
        if (strchr(all, letter) && strchr(all, letter) == strrchr(all, letter))
            result = format("%s%c", result, letter);
    return result;
}

static const char *labels_from(Terms terms, int first)
{
    Text labels = {0};
    for (int k = first; k < terms.count; k++)
        text_print(&labels, "%s", terms.at[k].labels);
    return text_string(&labels);
}

/* Adds the operands to `terms`, and returns the labels of the result. */
static const char *read_equation(const Import *in, Terms *terms)
{
    need_attr(in, "equation");
    const char *equation = wire_text(attribute(in, "equation", ATTR_STRING)->text);
    Text squeezed = {0};
    for (const char *c = equation; *c; c++)
        text_append(&squeezed, c, *c != ' ');
    const char *text = text_string(&squeezed);
    do
        PUSH(*terms, read_operand(&text, input(in, terms->count)));
    while (skip(&text, ","));
    const char *all = labels_from(*terms, 0), *result = read_result(&text, all);
    if (*text || terms->count != in->inputs.count || strcmp(filter(result, all, true), result) != 0)
        fail("'%s' is not an equation for %d operands", printable(equation), in->inputs.count);
    return result;
}

/* Computing. */

/* Sizes broadcast between operands, but those of a diagonal must be equal. */
static void add_sizes(Sizes *sizes, Term term)
{
    Shape shape = term.value->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        Expr **size = &sizes->of[(unsigned char)term.labels[axis]];
        require_equal(shape.at[strchr(term.labels, term.labels[axis]) - term.labels], shape.at[axis],
                      "the sizes of a diagonal");
        *size = *size ? broadcast_shapes(TUPLE(*size), TUPLE(shape.at[axis])).at[0] : shape.at[axis];
    }
}

/* The term with these axes, summed over its others. */
static Value *arranged(const Sizes *sizes, Term term, const char *kept)
{
    const char *summed = filter(term.labels, kept, false), *all = format("%s%s", kept, summed);
    Index variables = index_over(shape_for(sizes, all)), at = {0};
    for (const char *label = term.labels; *label; label++)
        at = shape_append(at, variables.at[strchr(all, *label) - all]);
    Expr *element = ex_load(broadcast_to(term.value, shape_for(sizes, term.labels)), at);
    Shape shape = shape_for(sizes, kept);
    return *summed ? reduce_terms(ADD, shape, shape_for(sizes, summed), element) : map(shape, element);
}

static Value *as_matrices(const Sizes *sizes, Term term, const char *batch, const char *rows,
                          const char *columns)
{
    Shape matrix = TUPLE(element_count(shape_for(sizes, rows)), element_count(shape_for(sizes, columns)));
    Value *x = arranged(sizes, term, format("%s%s%s", batch, rows, columns));
    return reshape(x, shape_join(shape_for(sizes, batch), matrix));
}

/* The product of two terms, summed over the axes that are not needed later. */
static Term contract(const Sizes *sizes, Term a, Term b, const char *needed)
{
    const char *shared = filter(a.labels, b.labels, true);
    const char *batch = filter(shared, needed, true), *inner = filter(shared, needed, false);
    const char *rows = filter(filter(a.labels, shared, false), needed, true);
    const char *columns = filter(filter(b.labels, shared, false), needed, true);
    const char *labels = format("%s%s%s", batch, rows, columns);
    Value *left = as_matrices(sizes, a, batch, rows, inner);
    Value *right = as_matrices(sizes, b, batch, inner, columns);
    return (Term){reshape(*inner ? matmul(left, right) : mul(left, right), shape_for(sizes, labels)), labels};
}

static Value *einsum(Import *in)
{
    Terms terms = {0};
    const char *result = read_equation(in, &terms);
    Sizes *sizes = NEW(Sizes);
    EACH (term, terms)
        add_sizes(sizes, term);
    Term product = terms.at[0];
    for (int k = 1; k < terms.count; k++)
        product = contract(sizes, product, terms.at[k], format("%s%s", result, labels_from(terms, k + 1)));
    return arranged(sizes, product, result);
}

const Operator einsum_operators[] = {
    {"Einsum", einsum, ANY_NUMBER, WIDENED},
    {0},
};
