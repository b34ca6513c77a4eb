/* Only tensors cross into or out of a region. A form says how the items that meet at one such place, from two
 * branches or from successive iterations, are all taken apart into the same tensors. */
#ifndef NNC_FRONTEND_FORM_H
#define NNC_FRONTEND_FORM_H

#include "frontend/import.h"

typedef struct {
    ItemKind kind;
    bool optional;
    DType dtype;  /* NO_TYPE while no tensor has been seen */
    Shape shape;  /* of the tensor or of each element, with NULL for a size that differs */
    Expr *length; /* of a sequence, or NULL if it differs */
} Form;

/* Sizes that mention the symbol `mark`, or a newer one, are local to the region and count as differing. */
Form form_of(Item item, const Expr *mark);

bool ranks_differ(Form a, Form b);
bool same_form(Form a, Form b);

/* The narrowest form that covers both. If there is none it fails, and `what` is the subject. */
Form join_forms(Form a, Form b, const char *what);

/* Appends the tensors of an item that the form covers. */
void take_apart(Form form, Item item, Values *parts);

/* Removes the tensors of one item from the front of `parts`. */
Item put_together(Form form, Values *parts);

/* An item made of new params of the cursor's region. Each size that differs gets a symbol in `varying`. */
Item declare_item(Form form, Exprs *varying);

#endif
