/* Conversions between element types. The IR's cast rounds to nearest and overflows; saturation and the other
 * roundings prepare its operand. */
#include <math.h>

#include "frontend/import.h"

enum { NUMBERED_TYPES_OPSET = 6, FNUZ_SATURATES_OPSET = 24, MANTISSA_MASK = (1 << 23) - 1 };

typedef enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } Rounding;

static Expr *saturated(Expr *x, DType dtype)
{
    double largest = largest_finite(dtype);
    return ex_clamp(x, ex_number(x->dtype, -largest), ex_number(x->dtype, largest));
}

static Expr *to_float8(const Import *in, Expr *x, DType dtype)
{
    if (!attr_int(in, "saturate", 1))
        return ex_cast(dtype, x);
    Expr *limited = saturated(x, dtype);
    if ((dtype == F8E4M3FNUZ || dtype == F8E5M2FNUZ) && in->opset < FNUZ_SATURATES_OPSET)
        limited = ex_select(ex_eq(ex_unary(ABS, x), ex_number(x->dtype, INFINITY)), x, limited);
    return ex_cast(dtype, limited);
}

/* F8E8M0 is a float's exponent field: add what makes the wanted rounding carry into it, and drop the rest. */
static Expr *to_power_of_two(const Import *in, Expr *x)
{
    static const int carries[] = {[ROUND_UP] = MANTISSA_MASK, [ROUND_NEAREST] = (MANTISSA_MASK + 1) / 2};
    Rounding rounding = attr_choice(in, "round_mode", "up|down|nearest");
    Expr *magnitude = ex_unary(ABS, ex_cast(F32, x));
    Expr *smallest = ex_number(F32, 0x1p-127), *largest = ex_number(F32, largest_finite(F8E8M0));
    Expr *bits = ex_bitcast(U32, ex_min(magnitude, largest));
    Expr *code = ex_binary(SHR, ex_plus(bits, carries[rounding]), ex_integer(U32, 23));
    code = ex_select(ex_le(bits, ex_bitcast(U32, smallest)), ex_integer(U32, 0), code);
    Expr *in_range = ex_and(ex_le(ex_bitcast(U32, smallest), bits), ex_le(magnitude, largest));
    Expr *valid = attr_int(in, "saturate", 1) ? ex_eq(magnitude, magnitude) : in_range;
    return ex_bitcast(F8E8M0, ex_cast(U8, ex_select(valid, code, ex_integer(U32, UINT8_MAX))));
}

/* The format has no NaN. ONNX's own tests expect it to become -0. */
static Expr *to_float4(Expr *x)
{
    return ex_cast(F4E2M1, ex_select(ex_eq(x, x), x, ex_number(x->dtype, -0.0)));
}

static Expr *to_small_float(const Import *in, Expr *element, DType dtype)
{
    Expr *x = element->dtype == F64 ? element : ex_cast(F32, element);
    return dtype == F4E2M1   ? to_float4(x)
           : dtype == F8E8M0 ? to_power_of_two(in, x)
                             : to_float8(in, x, dtype);
}

static Value *convert(const Import *in, DType dtype)
{
    Value *x = input(in, 0);
    if (x->dtype == dtype || dtype_bytes(dtype) > 1 || !is_storage(dtype))
        return cast(dtype, x);
    /* Integers narrower than a byte wrap, even from a float. */
    Expr *element = field_of(x).element;
    return map(x->shape,
               is_float(dtype) ? to_small_float(in, element, dtype) : ex_cast(dtype, ex_cast(I32, element)));
}

static Value *cast_to(Import *in)
{
    if (in->opset >= NUMBERED_TYPES_OPSET)
        return convert(in, attr_dtype(in, "to", NO_TYPE));
    const char *names =
        "UNDEFINED|FLOAT|UINT8|INT8|UINT16|INT16|INT32|INT64|STRING|BOOL|FLOAT16|DOUBLE|UINT32|"
        "UINT64";
    return convert(in, checked_dtype(attr_choice(in, "to", names)));
}

static Value *cast_like(Import *in)
{
    return convert(in, input(in, 1)->dtype);
}

static Value *bit_cast(Import *in)
{
    Value *x = input(in, 0);
    DType dtype = attr_dtype(in, "to", NO_TYPE);
    if (dtype_info(dtype)->bits != dtype_info(x->dtype)->bits)
        fail("%s and %s differ in width", dtype_name(x->dtype), dtype_name(dtype));
    Expr *bits = x->dtype == BOOL ? ex_cast(U8, field_of(x).element) : field_of(x).element;
    return map(x->shape, dtype == BOOL ? ex_cast(BOOL, ex_bitcast(U8, bits)) : ex_bitcast(dtype, bits));
}

const Operator cast_operators[] = {
    {"BitCast", bit_cast, 1},
    {"Cast", cast_to, 1},
    {"CastLike", cast_like, 2},
    {0},
};
