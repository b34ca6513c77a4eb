/* Expressions in LLVM IR. What does not depend on the lane stays scalar until it meets what does. */
#include <assert.h>

#include "codegen/llvm/emitter.h"
#include "runtime/abi.h"

static LLVMValueRef emit_constant(const Emitter *em, const Expr *e)
{
    LLVMTypeRef type = type_of(em, e->dtype, 1);
    if (e->dtype == F32 || e->dtype == F64)
        return LLVMConstReal(type, e->constant.f);
    return LLVMConstInt(type, (uint64_t)e->constant.i, e->constant.i < 0);
}

LLVMValueRef variable_address(Emitter *em, Expr *local_or_symbol)
{
    Expr *e = local_or_symbol;
    if (e->op == SYMBOL)
        return word_address(em, call_member(em, offsetof(nnc_abi_call, frame), em->m->pointer),
                            frame_slot(em->frame, e));
    if (!table_get(&em->locals, e))
        table_put(&em->locals, e, stack_slot(em, type_of(em, e->dtype, e->lanes)));
    return table_get(&em->locals, e);
}

static LLVMValueRef emit_variable(Emitter *em, Expr *e)
{
    if (e->op == VARIABLE && e->id == LANE)
        return lane_numbers(em->m->word, 0, e->lanes);
    if (e->op == LOCAL || (e->op == SYMBOL && em->frame))
        return LLVMBuildLoad2(em->b, type_of(em, e->dtype, e->lanes), variable_address(em, e), "");
    LLVMValueRef value = table_get(&em->values, e);
    assert(value && "a variable is used outside its loop");
    return value;
}

/* One side of a guard: evaluated in the lanes where `taken` holds, and only if there are any. */
static LLVMValueRef emit_side(Emitter *em, Expr *side, LLVMValueRef taken)
{
    if (side->count == 0)
        return emit_expr(em, side);
    Mask outer = em->mask;
    int computed = em->computed.count, lanes = lanes_of(taken);
    if (lanes > 1) {
        LLVMValueRef acting = mask_bits(em, lanes);
        em->mask = (Mask){.bits = acting ? LLVMBuildAnd(em->b, acting, taken, "") : taken};
        taken = call_intrinsic(em, "llvm.vector.reduce.or", (LLVMTypeRef[]){LLVMTypeOf(taken)}, 1,
                               &em->mask.bits, 1);
    }
    LLVMBasicBlockRef from[2] = {LLVMGetInsertBlock(em->b)}, inside = new_basic_block(em);
    LLVMBasicBlockRef after = new_basic_block(em);
    LLVMBuildCondBr(em->b, taken, inside, after);
    LLVMPositionBuilderAtEnd(em->b, inside);
    LLVMValueRef values[2] = {LLVMConstNull(type_of(em, side->dtype, side->lanes)), emit_expr(em, side)};
    from[1] = LLVMGetInsertBlock(em->b);
    LLVMBuildBr(em->b, after);
    LLVMPositionBuilderAtEnd(em->b, after);
    LLVMValueRef merged = LLVMBuildPhi(em->b, LLVMTypeOf(values[0]), "");
    LLVMAddIncoming(merged, values, from, 2);
    em->mask = outer;
    em->computed.count = computed;
    return merged;
}

static LLVMValueRef emit_guard(Emitter *em, Expr *e)
{
    LLVMValueRef condition = emit_expr(em, e->args[0]);
    LLVMValueRef then = splat(em, emit_side(em, e->args[1], condition), e->lanes);
    LLVMValueRef otherwise = emit_side(em, e->args[2], LLVMBuildNot(em->b, condition, ""));
    return LLVMBuildSelect(em->b, condition, then, splat(em, otherwise, e->lanes), "");
}

static LLVMValueRef emit_applied(Emitter *em, Expr *e)
{
    LLVMValueRef args[3];
    for (int i = 0; i < e->count; i++)
        args[i] = splat(em, emit_expr(em, e->args[i]), e->lanes);
    DType from = e->args[e->count - 1]->dtype;
    if ((e->op == FLOORDIV || e->op == MOD) && from == INDEX && e->args[0]->low >= 0 && e->args[1]->low >= 0)
        from = U64;
    return emit_operation(em, e->op, from, e->dtype, args);
}

static LLVMValueRef already_computed(const Emitter *em, const Expr *e)
{
    for (int i = em->computed.count - 1; i >= 0; i--)
        if (em->computed.at[i].expr == e)
            return em->computed.at[i].value;
    return NULL;
}

LLVMValueRef emit_expr(Emitter *em, Expr *e)
{
    LLVMValueRef value = e->op == CONSTANT ? emit_constant(em, e) : already_computed(em, e);
    if (value)
        return value;
    assert(e->op != LOAD && e->op != ACC);
    value = e->count == 0    ? emit_variable(em, e)
            : e->op == READ  ? emit_read(em, e)
            : e->op == GUARD ? emit_guard(em, e)
                             : emit_applied(em, e);
    PUSH(em->computed, (Computed){e, value});
    return value;
}

void emit_in_step(Emitter *em, Exprs exprs)
{
    const Expr *first = exprs.at[0];
    bool alike = first->op != READ && first->op != GUARD && !already_computed(em, first);
    EACH (e, exprs)
        alike &= e->op == first->op;
    for (int i = 0; alike && i < first->count; i++) {
        Exprs operands = {0};
        EACH (e, exprs)
            PUSH(operands, e->args[i]);
        emit_in_step(em, operands);
    }
    EACH (e, exprs)
        emit_expr(em, e);
}
