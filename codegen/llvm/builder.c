/* Small steps with LLVM's builder that all the emitters share. */
#include <assert.h>
#include <string.h>

#include "codegen/llvm/emitter.h"

enum { MAX_SERVICE_ARGUMENTS = 8 };

LLVMTypeRef vector_type(LLVMTypeRef element, int lanes)
{
    return lanes == 1 ? element : LLVMVectorType(element, (unsigned)lanes);
}

LLVMTypeRef type_of(const Emitter *em, DType dtype, int lanes)
{
    LLVMContextRef context = em->m->context;
    if (dtype == F32 || dtype == F64)
        return vector_type(dtype == F32 ? LLVMFloatTypeInContext(context) : LLVMDoubleTypeInContext(context),
                           lanes);
    return vector_type(LLVMIntTypeInContext(context, dtype == BOOL ? 1 : 8U * (unsigned)dtype_bytes(dtype)),
                       lanes);
}

int lanes_of(LLVMValueRef value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMValueRef word(const Emitter *em, int64_t value)
{
    return LLVMConstInt(em->m->word, (uint64_t)value, true);
}

LLVMValueRef lane_numbers(LLVMTypeRef element, int first, int lanes)
{
    assert(lanes <= MAX_LANES);
    LLVMValueRef numbers[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        numbers[i] = LLVMConstInt(element, (uint64_t)first + (uint64_t)i, false);
    return LLVMConstVector(numbers, (unsigned)lanes);
}

LLVMValueRef splat(Emitter *em, LLVMValueRef value, int lanes)
{
    if (lanes_of(value) == lanes)
        return value;
    LLVMValueRef empty = LLVMGetPoison(vector_type(LLVMTypeOf(value), lanes));
    LLVMValueRef first = LLVMBuildInsertElement(em->b, empty, value, word(em, 0), "");
    return LLVMBuildShuffleVector(em->b, first, empty, LLVMConstNull(type_of(em, I32, lanes)), "");
}

/* Lanes [first, first + lanes) of the vector; those past its end are zero. */
LLVMValueRef shuffle(Emitter *em, LLVMValueRef vector, int first, int lanes)
{
    LLVMValueRef picks[MAX_LANES];
    int present = lanes_of(vector);
    for (int i = 0; i < lanes; i++)
        picks[i] =
            LLVMConstInt(type_of(em, I32, 1), (uint64_t)(first + i < present ? first + i : present), false);
    return LLVMBuildShuffleVector(em->b, vector, LLVMConstNull(LLVMTypeOf(vector)),
                                  LLVMConstVector(picks, (unsigned)lanes), "");
}

LLVMValueRef element_at(Emitter *em, LLVMValueRef value, int position)
{
    bool is_vector = LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind;
    return is_vector ? LLVMBuildExtractElement(em->b, value, word(em, position), "") : value;
}

LLVMValueRef declare_intrinsic(Emitter *em, const char *name, LLVMTypeRef *overloads, int overload_count)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id != 0);
    return LLVMGetIntrinsicDeclaration(em->m->module, id, overloads, (size_t)overload_count);
}

LLVMValueRef call_intrinsic(Emitter *em, const char *name, LLVMTypeRef *overloads, int overload_count,
                            LLVMValueRef *args, int count)
{
    LLVMValueRef function = declare_intrinsic(em, name, overloads, overload_count);
    return LLVMBuildCall2(em->b, LLVMGlobalGetValueType(function), function, args, (unsigned)count, "");
}

LLVMValueRef word_address(Emitter *em, LLVMValueRef words, int64_t position)
{
    return LLVMBuildGEP2(em->b, em->m->word, words, (LLVMValueRef[]){word(em, position)}, 1, "");
}

LLVMValueRef call_member(Emitter *em, size_t offset, LLVMTypeRef type)
{
    return LLVMBuildLoad2(em->b, type, word_address(em, em->call, (int64_t)offset / 8), "");
}

LLVMValueRef call_service(Emitter *em, size_t offset, LLVMTypeRef result, LLVMValueRef *args, int count)
{
    LLVMTypeRef params[MAX_SERVICE_ARGUMENTS];
    for (int i = 0; i < count; i++)
        params[i] = LLVMTypeOf(args[i]);
    LLVMTypeRef type = LLVMFunctionType(result, params, (unsigned)count, false);
    return LLVMBuildCall2(em->b, type, call_member(em, offset, em->m->pointer), args, (unsigned)count, "");
}

LLVMValueRef opaque(Emitter *em, LLVMValueRef value)
{
    LLVMTypeRef own = LLVMTypeOf(value), type = LLVMFunctionType(own, &own, 1, false);
    const char *constraints = lanes_of(value) > 1 ? "=v,0" : "=r,0";
    LLVMValueRef nothing = LLVMGetInlineAsm(type, "", 0, constraints, strlen(constraints), false, false,
                                            LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(em->b, type, nothing, &value, 1, "");
}

LLVMValueRef stack_slot(Emitter *em, LLVMTypeRef type)
{
    LLVMBasicBlockRef here = LLVMGetInsertBlock(em->b), entry = LLVMGetEntryBasicBlock(em->function);
    LLVMPositionBuilderBefore(em->b, LLVMGetBasicBlockTerminator(entry));
    LLVMValueRef slot = LLVMBuildAlloca(em->b, type, "");
    LLVMPositionBuilderAtEnd(em->b, here);
    return slot;
}

LLVMBasicBlockRef new_basic_block(Emitter *em)
{
    return LLVMAppendBasicBlockInContext(em->m->context, em->function, "");
}

void add_attribute(const Module *m, LLVMValueRef function, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(m->context, kind, 0));
}
