/* Joins the families' tables. */
#include "frontend/operators.h"

enum { NEWEST_ONNX_OPSET = 27, NEWEST_MICROSOFT_OPSET = 1 };

Operators all_operators(void)
{
#define FAMILY_TABLE(name) name##_operators,
    static const Operator *const families[] = {OPERATOR_FAMILIES(FAMILY_TABLE)};
    Operators rows = {0};
    for (int i = 0; i < LENGTH(families); i++)
        for (const Operator *row = families[i]; row->type; row++)
            PUSH(rows, row);
    return rows;
}

const char *operator_domain(const Operator *row)
{
    return row->flags & MICROSOFT ? "com.microsoft" : "";
}

int newest_opset(const Operator *row)
{
    return row->flags & MICROSOFT ? NEWEST_MICROSOFT_OPSET : NEWEST_ONNX_OPSET;
}
