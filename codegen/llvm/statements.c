/* Statements in LLVM IR. */
#include <assert.h>

#include "codegen/cpu/math.h"
#include "codegen/llvm/emitter.h"
#include "ir/storage.h"
#include "runtime/abi.h"

/* LLVM's time grows faster than a function's length, so the host is cut into functions of this many steps. */
enum { MAX_HOST_STATEMENTS = 64 };

static Expr *legalise(const Emitter *em, Expr *e)
{
    const LlvmOptions *options = em->m->options;
    e = options->approximate_math ? expand_quantizations(e) : e;
    e = expand_storage_casts_but(options->cpu->has_fma ? F16 : NO_TYPE, e); /* F16C came with FMA */
    e = options->cpu->has_rounding ? e : expand_rounding(e);
    return options->approximate_math ? expand_math(e)
                                     : e; /* last: rebuilt, its guards would become selects */
}

static LLVMValueRef evaluate(Emitter *em, Expr *e)
{
    return emit_expr(em, legalise(em, e));
}

static void emit_for(Emitter *em, const Stmt *loop)
{
    LLVMValueRef extent = evaluate(em, loop->target->extent), zero = word(em, 0);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(em->b), body = new_basic_block(em);
    LLVMBasicBlockRef after = new_basic_block(em);
    LLVMBuildCondBr(em->b, LLVMBuildICmp(em->b, LLVMIntSLT, zero, extent, ""), body, after);
    LLVMPositionBuilderAtEnd(em->b, body);
    LLVMValueRef variable = LLVMBuildPhi(em->b, em->m->word, "");
    table_put(&em->values, loop->target, variable);
    emit_block(em, loop->body);
    LLVMValueRef next = LLVMBuildNSWAdd(em->b, variable, word(em, 1), "");
    LLVMAddIncoming(variable, (LLVMValueRef[]){zero, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(em->b)}, 2);
    LLVMBuildCondBr(em->b, LLVMBuildICmp(em->b, LLVMIntNE, next, extent, ""), body, after);
    LLVMPositionBuilderAtEnd(em->b, after);
}

static void emit_then(Emitter *em, LLVMBasicBlockRef start, Block block, LLVMBasicBlockRef next)
{
    LLVMPositionBuilderAtEnd(em->b, start);
    emit_block(em, block);
    LLVMBuildBr(em->b, next);
}

static void emit_while(Emitter *em, const Stmt *loop)
{
    LLVMBasicBlockRef test = new_basic_block(em), body = new_basic_block(em), after = new_basic_block(em);
    LLVMBuildBr(em->b, test);
    LLVMPositionBuilderAtEnd(em->b, test);
    LLVMBuildCondBr(em->b, evaluate(em, loop->value), body, after);
    emit_then(em, body, loop->body, test);
    LLVMPositionBuilderAtEnd(em->b, after);
}

static void emit_if(Emitter *em, LLVMValueRef condition, Block then, Block otherwise)
{
    if (LLVMIsAConstantInt(condition)) {
        emit_block(em, LLVMConstIntGetZExtValue(condition) ? then : otherwise);
        return;
    }
    LLVMBasicBlockRef yes = new_basic_block(em), no = new_basic_block(em), after = new_basic_block(em);
    LLVMBuildCondBr(em->b, condition, yes, no);
    emit_then(em, yes, then, after);
    emit_then(em, no, otherwise, after);
    LLVMPositionBuilderAtEnd(em->b, after);
}

static void emit_masked(Emitter *em, const Stmt *statement)
{
    assert(!em->mask.count && "masks do not nest");
    em->mask.count = evaluate(em, statement->value);
    emit_if(em, LLVMBuildICmp(em->b, LLVMIntSGT, em->mask.count, word(em, 0), ""), statement->body,
            (Block){0});
    em->mask.count = NULL;
}

static void emit_set(Emitter *em, Expr *target, Expr *source)
{
    LLVMValueRef value = splat(em, evaluate(em, source), target->lanes);
    if (target->op == READ) {
        emit_write(em, legalise(em, target), value);
        return;
    }
    if (target->op == LOCAL && target->dtype == INDEX && target->lanes == 1 && ex_uses(source, MIN))
        value = opaque(em, value); /* else strength reduction repeats the clamp at each use in a loop */
    /* Idle lanes of a local that is being updated keep their values. In other locals nothing will read
     * them. */
    if (target->lanes > 1 && em->mask.count && target->lanes == source->lanes && depends_on(source, target)) {
        LLVMValueRef bits = mask_bits(em, target->lanes);
        value = LLVMBuildSelect(em->b, bits, value, emit_expr(em, target), "");
    }
    LLVMBuildStore(em->b, value, variable_address(em, target));
}

static void emit_together(Emitter *em, Block sets)
{
    Exprs values = {0};
    EACH (set, sets)
        PUSH(values, legalise(em, set->value));
    emit_in_step(em, values);
    EACH (set, sets)
        emit_set(em, set->target, set->value);
}

static void emit_shuffle(Emitter *em, const Stmt *statement)
{
    int lanes = statement->target->lanes;
    LLVMValueRef *sources = NEW_ARRAY(LLVMValueRef, lanes);
    for (int i = 0; i < lanes; i++) {
        int64_t source = ex_replace(statement->value, lane(lanes), ex_index(i))->low;
        sources[i] = LLVMConstInt(type_of(em, I32, 1), (uint64_t)source, false);
    }
    LLVMValueRef first = evaluate(em, statement->arguments.at[0]);
    LLVMValueRef value = LLVMBuildShuffleVector(em->b, first, evaluate(em, statement->arguments.at[1]),
                                                LLVMConstVector(sources, (unsigned)lanes), "");
    LLVMBuildStore(em->b, value, variable_address(em, statement->target));
}

static void emit_across(Emitter *em, const Stmt *statement)
{
    DType dtype = statement->target->dtype;
    LLVMValueRef value = evaluate(em, statement->value);
    for (int half = statement->value->lanes / 2; half > 0; half /= 2) {
        LLVMValueRef halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] = half > 1 ? shuffle(em, value, i * half, half) : element_at(em, value, i);
        value = emit_operation(em, statement->combine, dtype, dtype, halves);
    }
    LLVMBuildStore(em->b, value, variable_address(em, statement->target));
}

static void emit_words(Emitter *em, Expr *target, const Expr *first)
{
    LLVMValueRef address = emit_address(em, first, legalise(em, first->args[0]));
    LLVMValueRef words = LLVMBuildLoad2(em->b, type_of(em, I32, target->lanes), address, "");
    LLVMSetAlignment(words, 1);
    LLVMBuildStore(em->b, words, variable_address(em, target));
}

static void emit_dot_statement(Emitter *em, const Stmt *statement)
{
    LLVMValueRef args[3];
    for (int i = 0; i < 3; i++)
        args[i] = splat(em, evaluate(em, statement->arguments.at[i]), statement->target->lanes);
    LLVMBuildStore(em->b, emit_dot(em, statement->kind, args), variable_address(em, statement->target));
}

static void emit_prefetch(Emitter *em, const Expr *read)
{
    enum { FOR_READING = 0, INTO_SECOND_LEVEL = 2, DATA = 1 };
    LLVMTypeRef i32 = type_of(em, I32, 1);
    LLVMValueRef args[] = {emit_address(em, read, read->args[0]), LLVMConstInt(i32, FOR_READING, false),
                           LLVMConstInt(i32, INTO_SECOND_LEVEL, false), LLVMConstInt(i32, DATA, false)};
    call_intrinsic(em, "llvm.prefetch", &em->m->pointer, 1, args, 4);
}

/* The services of the runtime. */

static LLVMValueRef call_with_three(Emitter *em, size_t service, LLVMTypeRef result, Exprs arguments)
{
    LLVMValueRef args[4] = {em->call};
    for (int i = 0; i < 3; i++)
        args[i + 1] = evaluate(em, arguments.at[i]);
    return call_service(em, service, result, args, 4);
}

/* An array of the arguments from `first` on. */
static LLVMValueRef emit_array(Emitter *em, Exprs arguments, int first)
{
    LLVMValueRef array = stack_slot(em, LLVMArrayType2(em->m->word, (uint64_t)(arguments.count - first) + 1));
    for (int i = first; i < arguments.count; i++) {
        LLVMValueRef value = evaluate(em, arguments.at[i]);
        LLVMBuildStore(em->b, value, word_address(em, array, i - first));
    }
    return array;
}

static void keep_address(Emitter *em, Expr *target, LLVMValueRef address)
{
    return_unless(em, LLVMBuildIsNotNull(em->b, address, ""));
    LLVMBuildStore(em->b, address, variable_address(em, target));
}

static void emit_output(Emitter *em, const Stmt *statement)
{
    LLVMValueRef args[] = {em->call, word(em, statement->arguments.at[0]->low),
                           emit_array(em, statement->arguments, 1)};
    keep_address(em, statement->target,
                 call_service(em, offsetof(nnc_abi_call, output), em->m->pointer, args, 3));
}

static void emit_enqueue(Emitter *em, const Stmt *statement)
{
    Exprs arguments = statement->arguments;
    LLVMValueRef args[6] = {em->call, word(em, arguments.at[0]->low), word(em, statement->kernel)};
    args[3] = emit_array(em, arguments, 4);
    args[4] = evaluate(em, arguments.at[1]);
    args[5] = evaluate(em, arguments.at[3]);
    LLVMValueRef status = call_service(em, offsetof(nnc_abi_call, enqueue), em->m->word, args, 6);
    return_unless(em, LLVMBuildIsNull(em->b, status, ""));
}

static void emit_launch(Emitter *em, const Stmt *statement)
{
    Exprs arguments = statement->arguments;
    LLVMValueRef args[7] = {em->call, word(em, arguments.at[0]->low),
                            declare_kernel(em->m, statement->kernel)};
    args[3] = emit_array(em, arguments, 4);
    for (int i = 1; i < 4; i++)
        args[3 + i] = evaluate(em, arguments.at[i]);
    LLVMValueRef status = call_service(em, offsetof(nnc_abi_call, launch), em->m->word, args, 7);
    return_unless(em, LLVMBuildIsNull(em->b, status, ""));
}

static void emit_fail(Emitter *em, const Stmt *statement)
{
    call_with_three(em, offsetof(nnc_abi_call, fail), LLVMVoidTypeInContext(em->m->context),
                    statement->arguments);
    return_unless(em, LLVMConstNull(type_of(em, BOOL, 1)));
}

static void emit_statement(Emitter *em, const Stmt *statement)
{
    em->computed.count = 0;
    switch (statement->kind) {
    case STMT_FOR: emit_for(em, statement); break;
    case STMT_WHILE: emit_while(em, statement); break;
    case STMT_IF: emit_if(em, evaluate(em, statement->value), statement->body, statement->otherwise); break;
    case STMT_MASK: emit_masked(em, statement); break;
    case STMT_SET: emit_set(em, statement->target, statement->value); break;
    case STMT_TOGETHER: emit_together(em, statement->body); break;
    case STMT_SHUFFLE: emit_shuffle(em, statement); break;
    case STMT_ACROSS: emit_across(em, statement); break;
    case STMT_PREFETCH: emit_prefetch(em, statement->value); break;
    case STMT_WORDS: emit_words(em, statement->target, statement->value); break;
    case STMT_DOT_UNSIGNED:
    case STMT_DOT_SIGNED:
    case STMT_DOT_HALVES:
    case STMT_DOT_PAIRS: emit_dot_statement(em, statement); break;
    case STMT_FAIL: emit_fail(em, statement); break;
    case STMT_OUTPUT: emit_output(em, statement); break;
    case STMT_LAUNCH:
        (em->m->program->kernels.at[statement->kernel]->device ? emit_enqueue : emit_launch)(em, statement);
        break;
    case STMT_RESERVE:
        keep_address(
            em, statement->target,
            call_with_three(em, offsetof(nnc_abi_call, reserve), em->m->pointer, statement->arguments));
        break;
    }
}

void emit_block(Emitter *em, Block block)
{
    if (!em->frame || block.count <= MAX_HOST_STATEMENTS) {
        EACH (statement, block)
            emit_statement(em, statement);
        return;
    }
    int step = MAX_HOST_STATEMENTS;
    while (block.count / step > MAX_HOST_STATEMENTS)
        step *= MAX_HOST_STATEMENTS;
    for (int i = 0; i < block.count; i += step)
        call_host(em, (Block){block.at + i, block.count - i < step ? block.count - i : step});
}
