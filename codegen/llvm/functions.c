/* Kernels and pieces of the host program as LLVM functions, with the signatures of runtime/abi.h. */
#include <string.h>

#include "codegen/llvm/emitter.h"
#include "support/text.h"

static void add_setting(const Module *m, LLVMValueRef function, const char *key, const char *value)
{
    LLVMAttributeRef setting =
        LLVMCreateStringAttribute(m->context, key, (unsigned)strlen(key), value, (unsigned)strlen(value));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, setting);
}

static LLVMValueRef add_function(const Module *m, const char *name, LLVMTypeRef type)
{
    const Cpu *cpu = m->options->cpu;
    LLVMValueRef function = LLVMAddFunction(m->module, name, type);
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    add_attribute(m, function, "nounwind");
    add_setting(m, function, "target-cpu", cpu->baseline);
    if (cpu->extension)
        add_setting(m, function, "target-features", format("+%s", cpu->extension));
    add_setting(m, function, "tune-cpu", cpu->tuning);
    add_setting(m, function, "min-legal-vector-width", format("%d", cpu->lanes * 32));
    add_setting(m, function, "no-builtins", "");
    return function;
}

/* Leaves the builder in an empty body, after a block for stack slots. */
static Emitter begin_function(Module *m, LLVMValueRef function, LLVMValueRef failure)
{
    Emitter em = {.m = m, .b = m->builder, .function = function, .call = LLVMGetParam(function, 0)};
    LLVMBasicBlockRef entry = new_basic_block(&em), body = new_basic_block(&em);
    em.failed = new_basic_block(&em);
    LLVMPositionBuilderAtEnd(em.b, entry);
    LLVMBuildBr(em.b, body);
    LLVMPositionBuilderAtEnd(em.b, em.failed);
    if (failure)
        LLVMBuildRet(em.b, failure);
    else
        LLVMBuildRetVoid(em.b);
    LLVMPositionBuilderAtEnd(em.b, body);
    return em;
}

void return_unless(Emitter *em, LLVMValueRef succeeded)
{
    LLVMBasicBlockRef next = new_basic_block(em);
    LLVMBuildCondBr(em->b, succeeded, next, em->failed);
    LLVMPositionBuilderAtEnd(em->b, next);
}

LLVMValueRef declare_kernel(Module *m, int number)
{
    const char *name = kernel_name(m->program, number);
    LLVMValueRef function = LLVMGetNamedFunction(m->module, name);
    LLVMTypeRef params[] = {m->pointer, m->pointer, m->word, m->word, m->pointer};
    return function
               ? function
               : add_function(m, name, LLVMFunctionType(LLVMVoidTypeInContext(m->context), params, 5, false));
}

static void load_arguments(Emitter *em, const Kernel *kernel)
{
    LLVMValueRef arguments = LLVMGetParam(em->function, 1);
    int next = 0;
    em->scratch = LLVMGetParam(em->function, 4);
    em->buffers = NEW_ARRAY(LLVMValueRef, kernel->buffers.count);
    for (; next < kernel->buffers.count; next++)
        em->buffers[next] = LLVMBuildLoad2(em->b, em->m->pointer, word_address(em, arguments, next), "");
    EACH (symbol, kernel->symbols)
        table_put(&em->values, symbol,
                  LLVMBuildLoad2(em->b, em->m->word, word_address(em, arguments, next++), ""));
}

void define_kernel(Module *m, int number)
{
    const Kernel *kernel = m->program->kernels.at[number];
    Emitter em = begin_function(m, declare_kernel(m, number), NULL);
    load_arguments(&em, kernel);
    LLVMValueRef first = LLVMGetParam(em.function, 2), end = LLVMGetParam(em.function, 3);
    return_unless(&em, LLVMBuildICmp(em.b, LLVMIntSLT, first, end, ""));
    LLVMBasicBlockRef before = LLVMGetInsertBlock(em.b), body = new_basic_block(&em);
    LLVMBuildBr(em.b, body);
    LLVMPositionBuilderAtEnd(em.b, body);
    LLVMValueRef task = LLVMBuildPhi(em.b, m->word, "task");
    table_put(&em.values, kernel->task, task);
    emit_block(&em, kernel->code.body);
    LLVMValueRef next = LLVMBuildNSWAdd(em.b, task, word(&em, 1), "");
    LLVMAddIncoming(task, (LLVMValueRef[]){first, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(em.b)}, 2);
    LLVMBuildCondBr(em.b, LLVMBuildICmp(em.b, LLVMIntSLT, next, end, ""), body, em.failed);
}

int64_t frame_slot(Frame *frame, Expr *symbol)
{
    int64_t *slot = table_get(&frame->slots, symbol);
    if (!slot) {
        slot = duplicate(&frame->count, 1, sizeof *slot);
        table_put(&frame->slots, symbol, slot);
        frame->count++;
    }
    return *slot;
}

static LLVMValueRef declare_host(Module *m, const char *name)
{
    return add_function(m, name, LLVMFunctionType(m->word, &m->pointer, 1, false));
}

static void call_declared(Emitter *em, LLVMValueRef function)
{
    LLVMValueRef status = LLVMBuildCall2(em->b, LLVMGlobalGetValueType(function), function, &em->call, 1, "");
    return_unless(em, LLVMBuildIsNull(em->b, status, ""));
}

LLVMValueRef define_host(Module *m, Frame *frame, const char *name, Block block, Strings then)
{
    LLVMValueRef function = declare_host(m, name);
    Emitter em = begin_function(m, function, LLVMConstInt(m->word, 1, false));
    em.frame = frame;
    /* It runs once a run, so it is not worth LLVM's time. */
    add_attribute(m, function, "noinline");
    add_attribute(m, function, "optnone");
    emit_block(&em, block);
    EACH (other, then)
        call_declared(&em, declare_host(m, other));
    LLVMBuildRet(em.b, word(&em, 0));
    return function;
}

void call_host(Emitter *em, Block block)
{
    LLVMBasicBlockRef here = LLVMGetInsertBlock(em->b);
    LLVMValueRef function = define_host(em->m, em->frame, "host", block, (Strings){0});
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMPositionBuilderAtEnd(em->b, here);
    call_declared(em, function);
}
