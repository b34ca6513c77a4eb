#include "codegen/cuda/tiles.h"

#include "codegen/cuda/printer.h"

Expr *half_behind(Expr *element)
{
    if (element->op == CAST)
        return is_half(element->args[0]->dtype) ? element->args[0] : NULL;
    if (element->op != GUARD && element->op != SELECT)
        return NULL;
    Expr *then = half_behind(element->args[1]), *otherwise = element->args[2];
    if (!then)
        return NULL;
    bool is_exact = is_constant(otherwise) && ex_cast(F32, ex_cast(then->dtype, otherwise)) == otherwise;
    otherwise = is_exact ? ex_cast(then->dtype, otherwise) : half_behind(otherwise);
    return otherwise && otherwise->dtype == then->dtype
               ? ex_ternary(element->op, element->args[0], then, otherwise)
               : NULL;
}

DType tile_type(const Node *node, int count, const CudaTarget *target)
{
    if (acc_type(node) == I32)
        return byte_type(node, LEFT);
    DType common = F32;
    for (int i = 0; i < count && target->tensor_cores; i++) {
        Expr *half = half_behind(node->fields.at[SOURCE + i].element);
        if (!half || (i > 0 && half->dtype != common))
            return F32;
        common = half->dtype;
    }
    return common;
}

void define_tile_type(Instance *in, DType dtype, const CudaTarget *target)
{
    define_type(in, "Element", dtype);
    define_type(in, "Sum", F32);
    define_flag(in, "tensor_cores", dtype != F32 || target->tf32);
}

void define_byte_types(Instance *in, DType left, DType right, const CudaTarget *target)
{
    text_print(&in->members, "    using Element = Bytes<%s, %s, %s>;\n", type_name(left), type_name(right),
               target->tensor_cores ? "false" : "true");
    define_type(in, "Sum", I32);
    define_flag(in, "tensor_cores", true);
}

Expr *in_tile_type(Expr *element, DType dtype)
{
    Expr *half = is_half(dtype) ? half_behind(element) : NULL;
    return half ? half : ex_cast(dtype, element); /* at a constant index, padding is all that may be left */
}

/* Adds the variables as coordinates, and returns the parameter that counts through them. */
static Expr *add_counted(Instance *in, Record *record, const char *name, Index variables)
{
    Shape extents = extents_of(variables);
    Expr *counter = index_parameter(in, name, element_count(extents));
    add_coordinates(record, variables, unflatten(counter, extents));
    return counter;
}

/* A copy can only pad with zeros. If it would serve but for a zero point that each row knows, that becomes a
 * member of the record, and the element is padded with zeros. */
static bool take_padding(const Instance *in, Record *record, Expr **element, Expr *k, int lanes)
{
    Expr *e = *element;
    if (e->op != GUARD || is_float(e->dtype) || e->args[2]->lanes > 1 || depends_on(e->args[2], k))
        return false;
    Expr *with_zeros = ex_guard(e->args[0], e->args[1], ex_integer(e->dtype, 0));
    if (with_zeros == e || !is_copyable(in, with_zeros, lanes))
        return false;
    Expr *padding = ex_substitute(e->args[2], record->values.count, record->variables.at, record->values.at);
    add_member(record, "padding", NULL, expand_rare_casts(padding));
    *element = with_zeros;
    return true;
}

void define_operand(Instance *in, const char *name, Operand operand, DType dtype)
{
    Exprs element = lower_all(in, EXPRS_OF(in_tile_type(operand.element, dtype)));
    Index depth = merge_axes(in->k, operand.depth, element);
    Record record = {name, "locate"};
    Expr *batch = add_counted(in, &record, "batch", merge_axes(in->k, operand.batch, element));
    Expr *row = add_counted(in, &record, "row", merge_axes(in->k, operand.rows, element));

    bool along_depth =
        operand.has_codes || (depth.rank > 0 && contiguous_reads(element.at[0], shape_last(depth)));
    int lanes = lanes_along(depth, VECTOR_BYTES / dtype_bytes(dtype));
    Expr *k = count_vectors(in, "k", depth, lanes, element);
    bool filled = take_padding(in, &record, element.at, k, lanes);
    bool copied = is_copyable(in, element.at[0], lanes);
    const char *route = copied ? "copied" : along_depth ? "along_depth" : "along_rows";
    record.constants = format("        static constexpr Route route = %s;\n"
                              "        static constexpr int lanes = %d;\n",
                              filled ? "filled" : route, lanes);
    Expr *at = define_record(in, &record, TUPLE(batch, row), true);
    define_scalar(in, "depth", TUPLE(at), extent_of(k));
    if (copied)
        define_source(in, "fetch", TUPLE(at, k), element.at[0]);
    else
        define_vector(in, "fetch", TUPLE(at, k), element.at[0], lanes);
}

void define_tile_result(Instance *in, const Node *node, Index index, Index batch, Index rows, Expr *column)
{
    DType sum = acc_type(node);
    Exprs store = lower_all(in, EXPRS_OF(result_place(node, index), result_value(node, index, ex_acc(sum))));
    int lanes = lanes_along(TUPLE(column), lanes_of_type(node->results.at[0]->dtype));
    Index parameters = {3};
    parameters.at[0] = count_elements(in, "batch", batch, store);
    parameters.at[1] = count_elements(in, "row", rows, store);
    parameters.at[2] = count_vectors(in, "vector", TUPLE(column), lanes, store);
    text_print(&in->members, "\n");
    define_constant(in, "lanes", lanes);
    define_size(in, "rows", extent_of(parameters.at[1]));
    define_size(in, "columns", extent_of(column));
    define_result(in, parameters, sum, store.at[0], store.at[1], lanes);
}

int results_bytes(int rows, int columns)
{
    return rows * (columns + 4) * (int)sizeof(float);
}
