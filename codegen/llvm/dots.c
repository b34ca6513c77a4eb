/* Sums of products of packed integers. Each is the processor's instruction where it has one, and is otherwise
 * made from products of 16 bits. */
#include "codegen/llvm/emitter.h"
#include "support/text.h"

/* The same bits, as a vector of this type. */
static LLVMValueRef viewed_as(Emitter *em, DType dtype, LLVMValueRef vector)
{
    int bytes = lanes_of(vector) * (int)LLVMGetIntTypeWidth(LLVMGetElementType(LLVMTypeOf(vector))) / 8;
    return LLVMBuildBitCast(em->b, vector, type_of(em, dtype, bytes / dtype_bytes(dtype)), "");
}

/* The lower or upper half of each element, widened to all of it. */
static LLVMValueRef half_of(Emitter *em, LLVMValueRef x, bool upper, bool sign)
{
    LLVMTypeRef element = LLVMGetElementType(LLVMTypeOf(x));
    LLVMValueRef bits =
        splat(em, LLVMConstInt(element, LLVMGetIntTypeWidth(element) / 2, false), lanes_of(x));
    x = upper ? x : LLVMBuildShl(em->b, x, bits, "");
    return LLVMBuildBinOp(em->b, sign ? LLVMAShr : LLVMLShr, x, bits, "");
}

static LLVMValueRef call_x86(Emitter *em, const char *const names[3], DType parts, LLVMValueRef *factors)
{
    LLVMValueRef args[] = {viewed_as(em, parts, factors[0]), viewed_as(em, parts, factors[1])};
    return call_intrinsic(em, names[lanes_of(factors[0]) / 8], NULL, 0, args, 2);
}

static LLVMValueRef dot_halves(Emitter *em, LLVMValueRef sum, LLVMValueRef *factors)
{
    static const char *const names[] = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd",
                                        "llvm.x86.avx512.pmaddw.d.512"};
    if (!is_arm(em->m->options->cpu))
        return LLVMBuildAdd(em->b, sum, call_x86(em, names, I16, factors), "");
    for (int upper = 0; upper < 2; upper++) {
        LLVMValueRef a = half_of(em, factors[0], upper, true);
        sum = LLVMBuildAdd(em->b, sum, LLVMBuildMul(em->b, a, half_of(em, factors[1], upper, true), ""), "");
    }
    return sum;
}

static LLVMValueRef dot_pairs(Emitter *em, LLVMValueRef sum, LLVMValueRef *factors)
{
    static const char *const names[] = {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.avx2.pmadd.ub.sw",
                                        "llvm.x86.avx512.pmaddubs.w.512"};
    LLVMValueRef pairs = call_x86(em, names, I8, factors);
    /* LLVM would turn a chain of these into a tree, which needs more registers than there are. */
    return opaque(em, viewed_as(em, I32, LLVMBuildAdd(em->b, viewed_as(em, I16, sum), pairs, "")));
}

static LLVMValueRef dot_widened(Emitter *em, LLVMValueRef sum, LLVMValueRef *factors, bool sign)
{
    for (int upper = 0; upper < 2; upper++) {
        LLVMValueRef halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] = viewed_as(em, I32, half_of(em, viewed_as(em, I16, factors[i]), upper, sign || i));
        sum = dot_halves(em, sum, halves);
    }
    return sum;
}

/* Which type LLVM wants for the factors depends on its version, so the declaration says. */
static LLVMValueRef call_dot(Emitter *em, const char *name, LLVMTypeRef *overloads, int count,
                             LLVMValueRef *args)
{
    LLVMTypeRef params[3];
    LLVMGetParamTypes(LLVMGlobalGetValueType(declare_intrinsic(em, name, overloads, count)), params);
    for (int i = 1; i < 3; i++)
        args[i] = LLVMBuildBitCast(em->b, args[i], params[i], "");
    return call_intrinsic(em, name, overloads, count, args, 3);
}

static LLVMValueRef dot_in_register(Emitter *em, StmtKind kind, LLVMValueRef *args)
{
    ByteProducts instruction = em->m->options->cpu->instruction;
    int lanes = lanes_of(args[0]);
    if (kind == STMT_DOT_UNSIGNED && instruction == BYTES_UNSIGNED)
        return call_dot(em, format("llvm.x86.avx512.vpdpbusd.%d", 32 * lanes), NULL, 0, args);
    if (kind == STMT_DOT_SIGNED && instruction == BYTES_SIGNED)
        return call_dot(em, "llvm.aarch64.neon.sdot",
                        (LLVMTypeRef[]){type_of(em, I32, lanes), type_of(em, I8, 4 * lanes)}, 2, args);
    switch (kind) {
    case STMT_DOT_HALVES: return dot_halves(em, args[0], args + 1);
    case STMT_DOT_PAIRS: return dot_pairs(em, args[0], args + 1);
    default: return dot_widened(em, args[0], args + 1, kind == STMT_DOT_SIGNED);
    }
}

/* Instructions have fixed widths, so one lane takes a whole register, and a wider vector takes several. */
LLVMValueRef emit_dot(Emitter *em, StmtKind kind, LLVMValueRef *args)
{
    enum { NARROWEST = 4 };
    int lanes = lanes_of(args[0]);
    if (lanes >= NARROWEST && lanes <= em->m->options->cpu->register_lanes)
        return dot_in_register(em, kind, args);
    LLVMValueRef results[2];
    for (int half = 0; half < (lanes == 1 ? 1 : 2); half++) {
        LLVMValueRef parts[3];
        for (int i = 0; i < 3; i++)
            parts[i] = lanes == 1 ? splat(em, args[i], NARROWEST)
                                  : shuffle(em, args[i], half * lanes / 2, lanes / 2);
        results[half] = emit_dot(em, kind, parts);
    }
    if (lanes == 1)
        return element_at(em, results[0], 0);
    return LLVMBuildShuffleVector(em->b, results[0], results[1], lane_numbers(type_of(em, I32, 1), 0, lanes),
                                  "");
}
