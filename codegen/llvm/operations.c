/* The scalar operations in LLVM IR, with the cases that it leaves undefined settled as ir/scalar.h says. */
#include <assert.h>
#include <string.h>

#include "codegen/llvm/emitter.h"
#include "runtime/abi.h"

static LLVMValueRef integer_like(Emitter *em, LLVMValueRef model, int64_t value)
{
    LLVMTypeRef type = LLVMTypeOf(model), element = lanes_of(model) > 1 ? LLVMGetElementType(type) : type;
    return splat(em, LLVMConstInt(element, (uint64_t)value, value < 0), lanes_of(model));
}

static LLVMValueRef intrinsic(Emitter *em, const char *name, LLVMValueRef *args, int count)
{
    return call_intrinsic(em, name, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, 1, args, count);
}

static LLVMValueRef choose(Emitter *em, LLVMValueRef condition, LLVMValueRef then, LLVMValueRef otherwise)
{
    return LLVMBuildSelect(em->b, condition, then, otherwise, "");
}

static LLVMValueRef equals(Emitter *em, LLVMValueRef x, int64_t value)
{
    return LLVMBuildICmp(em->b, LLVMIntEQ, x, integer_like(em, x, value), "");
}

static LLVMValueRef cast_to_integer(Emitter *em, DType from, DType to, LLVMValueRef x)
{
    LLVMTypeRef type = type_of(em, to, lanes_of(x));
    if (!is_float(from))
        return LLVMBuildIntCast2(em->b, x, type, is_signed(from), "");
    return call_intrinsic(em, is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                          (LLVMTypeRef[]){type, LLVMTypeOf(x)}, 2, &x, 1);
}

static LLVMValueRef cast(Emitter *em, DType from, DType to, LLVMValueRef x)
{
    if (from == F16) {
        LLVMTypeRef half = vector_type(LLVMHalfTypeInContext(em->m->context), lanes_of(x));
        return LLVMBuildFPExt(em->b, LLVMBuildBitCast(em->b, x, half, ""), type_of(em, F32, lanes_of(x)), "");
    }
    assert(!is_storage(from) && !is_storage(to));
    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(x));
    if (to == BOOL)
        return is_float(from) ? LLVMBuildFCmp(em->b, LLVMRealUNE, x, zero, "")
                              : LLVMBuildICmp(em->b, LLVMIntNE, x, zero, "");
    if (!is_float(to))
        return cast_to_integer(em, from, to, x);
    LLVMTypeRef type = type_of(em, to, lanes_of(x));
    if (is_float(from))
        return LLVMBuildFPCast(em->b, x, type, "");
    return LLVMBuildCast(em->b, is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, type, "");
}

/* Floats. */

#define MATH_NAME(name) #name,

static int library_function(const char *name)
{
    static const char *const names[] = {NNC_ABI_MATH(MATH_NAME, MATH_NAME)};
    int function = 0;
    while (function < LENGTH(names) && strcmp(names[function], name) != 0)
        function++;
    assert(function < LENGTH(names));
    return function;
}

static LLVMValueRef call_library(Emitter *em, const char *name, DType dtype, LLVMValueRef x, LLVMValueRef y)
{
    int lanes = lanes_of(x);
    LLVMValueRef result = LLVMGetPoison(type_of(em, F64, lanes));
    x = cast(em, dtype, F64, x);
    y = cast(em, dtype, F64, y);
    for (int i = 0; i < lanes; i++) {
        LLVMValueRef args[] = {word(em, library_function(name)), element_at(em, x, i), NULL};
        args[2] = element_at(em, y, i);
        LLVMValueRef value = call_service(em, offsetof(nnc_abi_call, math), type_of(em, F64, 1), args, 3);
        result = lanes == 1 ? value : LLVMBuildInsertElement(em->b, result, value, word(em, i), "");
    }
    return cast(em, F64, dtype, result);
}

static LLVMValueRef library_gelu(Emitter *em, DType dtype, LLVMValueRef x)
{
    LLVMValueRef half = splat(em, LLVMConstReal(type_of(em, F64, 1), 0.5), lanes_of(x));
    LLVMValueRef scale = splat(em, LLVMConstReal(type_of(em, F64, 1), -0.70710678118654752), lanes_of(x));
    x = cast(em, dtype, F64, x);
    LLVMValueRef tail = call_library(em, "erfc", F64, LLVMBuildFMul(em->b, x, scale, ""), x);
    return cast(em, F64, dtype, LLVMBuildFMul(em->b, LLVMBuildFMul(em->b, x, half, ""), tail, ""));
}

/* Written so that against a constant it is one instruction on x86, whose min and max keep one side's NaN. */
static LLVMValueRef float_extremum(Emitter *em, ScalarOp op, LLVMValueRef a, LLVMValueRef b)
{
    LLVMValueRef b_wins = LLVMBuildFCmp(em->b, op == MIN ? LLVMRealOLT : LLVMRealOGT, b, a, "");
    LLVMValueRef ordered = choose(em, b_wins, b, a);
    return choose(em, LLVMBuildFCmp(em->b, LLVMRealUNO, b, b, ""), b, ordered);
}

static LLVMValueRef float_operation(Emitter *em, ScalarOp op, DType dtype, LLVMValueRef *args)
{
    LLVMValueRef a = args[0], b = args[scalar_ops[op].operands > 1];
    switch (op) {
    case EQ: return LLVMBuildFCmp(em->b, LLVMRealOEQ, a, b, "");
    case LT: return LLVMBuildFCmp(em->b, LLVMRealOLT, a, b, "");
    case LE: return LLVMBuildFCmp(em->b, LLVMRealOLE, a, b, "");
    case ADD: return LLVMBuildFAdd(em->b, a, b, "");
    case SUB: return LLVMBuildFSub(em->b, a, b, "");
    case MUL: return LLVMBuildFMul(em->b, a, b, "");
    case DIV: return LLVMBuildFDiv(em->b, a, b, "");
    case NEG: return LLVMBuildFNeg(em->b, a, "");
    case MIN:
    case MAX: return float_extremum(em, op, a, b);
    case ABS: return intrinsic(em, "llvm.fabs", args, 1);
    case SQRT: return intrinsic(em, "llvm.sqrt", args, 1);
    case FLOOR: return intrinsic(em, "llvm.floor", args, 1);
    case CEIL: return intrinsic(em, "llvm.ceil", args, 1);
    case ROUND: return intrinsic(em, "llvm.roundeven", args, 1);
    case FMA:
        if (em->m->options->cpu->has_fma)
            return intrinsic(em, "llvm.fma", args, 3);
        return LLVMBuildFAdd(em->b, LLVMBuildFMul(em->b, a, b, ""), args[2], "");
    case GELU: return library_gelu(em, dtype, a);
    default: return call_library(em, op == REM ? "fmod" : scalar_ops[op].name, dtype, a, b);
    }
}

/* Integers. */

static LLVMValueRef divide(Emitter *em, ScalarOp op, DType dtype, LLVMValueRef a, LLVMValueRef b)
{
    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(a)), by_zero = equals(em, b, 0);
    LLVMValueRef negates = is_signed(dtype) ? equals(em, b, -1) : LLVMConstNull(LLVMTypeOf(by_zero));
    LLVMValueRef safe = choose(em, LLVMBuildOr(em->b, by_zero, negates, ""), integer_like(em, b, 1), b);
    if (op == REM)
        return LLVMBuildBinOp(em->b, is_signed(dtype) ? LLVMSRem : LLVMURem, a, safe, "");
    LLVMValueRef quotient = LLVMBuildBinOp(em->b, is_signed(dtype) ? LLVMSDiv : LLVMUDiv, a, safe, "");
    return choose(em, by_zero, zero, choose(em, negates, LLVMBuildNeg(em->b, a, ""), quotient));
}

/* Complementing a negative number before and after makes an unsigned division round down. */
static LLVMValueRef floor_divide(Emitter *em, ScalarOp op, DType dtype, LLVMValueRef a, LLVMValueRef b)
{
    b = emit_operation(em, MAX, dtype, dtype, (LLVMValueRef[]){b, integer_like(em, b, 1)});
    if (!is_signed(dtype))
        return LLVMBuildBinOp(em->b, op == MOD ? LLVMURem : LLVMUDiv, a, b, "");
    LLVMValueRef sign = LLVMBuildAShr(em->b, a, integer_like(em, a, 8 * dtype_bytes(dtype) - 1), "");
    LLVMValueRef quotient =
        LLVMBuildXor(em->b, LLVMBuildUDiv(em->b, LLVMBuildXor(em->b, a, sign, ""), b, ""), sign, "");
    return op == MOD ? LLVMBuildSub(em->b, a, LLVMBuildMul(em->b, quotient, b, ""), "") : quotient;
}

static LLVMValueRef shift(Emitter *em, ScalarOp op, DType dtype, LLVMValueRef a, LLVMValueRef b)
{
    LLVMValueRef most = integer_like(em, b, 8 * dtype_bytes(dtype) - 1);
    LLVMValueRef fits = LLVMBuildICmp(em->b, LLVMIntULE, b, most, "");
    if (op == SHR && is_signed(dtype))
        return LLVMBuildAShr(em->b, a, choose(em, fits, b, most), "");
    LLVMValueRef shifted = LLVMBuildBinOp(em->b, op == SHL ? LLVMShl : LLVMLShr, a, b, "");
    return choose(em, fits, shifted, LLVMConstNull(LLVMTypeOf(a)));
}

static LLVMValueRef integer_operation(Emitter *em, ScalarOp op, DType dtype, LLVMValueRef *args)
{
    LLVMValueRef a = args[0], b = args[scalar_ops[op].operands > 1];
    bool sign = is_signed(dtype);
    switch (op) {
    case EQ: return LLVMBuildICmp(em->b, LLVMIntEQ, a, b, "");
    case LT: return LLVMBuildICmp(em->b, sign ? LLVMIntSLT : LLVMIntULT, a, b, "");
    case LE: return LLVMBuildICmp(em->b, sign ? LLVMIntSLE : LLVMIntULE, a, b, "");
    case ADD: return LLVMBuildAdd(em->b, a, b, "");
    case SUB: return LLVMBuildSub(em->b, a, b, "");
    case MUL: return LLVMBuildMul(em->b, a, b, "");
    case AND: return LLVMBuildAnd(em->b, a, b, "");
    case OR: return LLVMBuildOr(em->b, a, b, "");
    case XOR: return LLVMBuildXor(em->b, a, b, "");
    case NOT: return LLVMBuildNot(em->b, a, "");
    case NEG: return LLVMBuildNeg(em->b, a, "");
    case MIN: return intrinsic(em, sign ? "llvm.smin" : "llvm.umin", args, 2);
    case MAX: return intrinsic(em, sign ? "llvm.smax" : "llvm.umax", args, 2);
    case ABS:
        return sign ? intrinsic(em, "llvm.smax", (LLVMValueRef[]){a, LLVMBuildNeg(em->b, a, "")}, 2) : a;
    case DIV:
    case REM: return divide(em, op, dtype, a, b);
    case FLOORDIV:
    case MOD: return floor_divide(em, op, dtype, a, b);
    default: assert(op == SHL || op == SHR); return shift(em, op, dtype, a, b);
    }
}

LLVMValueRef emit_operation(Emitter *em, ScalarOp op, DType from, DType to, LLVMValueRef *args)
{
    switch (op) {
    case CAST: return cast(em, from, to, args[0]);
    case BITCAST: return LLVMBuildBitCast(em->b, args[0], type_of(em, to, lanes_of(args[0])), "");
    case SELECT: return choose(em, args[0], args[1], args[2]);
    default:
        return is_float(from) ? float_operation(em, op, from, args) : integer_operation(em, op, from, args);
    }
}
