/* The state of translating one function's statements into LLVM IR. Private to this folder. */
#ifndef NNC_CODEGEN_LLVM_EMITTER_H
#define NNC_CODEGEN_LLVM_EMITTER_H

#include <llvm-c/Core.h>

#include "codegen/llvm/llvm.h"

typedef struct {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef word, pointer;
    const Program *program;
    const LlvmOptions *options;
} Module;

/* The host's variables: the slot of each symbol. */
typedef struct {
    Table slots;
    int64_t count;
} Frame;

/* The lanes that act: all, unless there is a `count` or `bits`. */
typedef struct {
    LLVMValueRef count; /* only the first so many, at least one */
    LLVMValueRef bits;  /* only these, at least one */
} Mask;

typedef struct {
    Expr *expr;
    LLVMValueRef value;
} Computed;

typedef struct {
    Module *m;
    LLVMBuilderRef b;
    LLVMValueRef function, call, scratch;
    LLVMBasicBlockRef failed; /* returns from the function */
    LLVMValueRef *buffers;
    Frame *frame;            /* NULL in a kernel */
    Table values;            /* of variables, and of a kernel's symbols */
    Table locals;            /* their stack slots */
    LIST(Computed) computed; /* in this statement, on every path to this point */
    Mask mask;
} Emitter;

/* builder.c: small conveniences over LLVM's API. */
LLVMTypeRef type_of(const Emitter *em, DType dtype, int lanes);
LLVMTypeRef vector_type(LLVMTypeRef element, int lanes);
int lanes_of(LLVMValueRef value);
LLVMValueRef word(const Emitter *em, int64_t value);
LLVMValueRef lane_numbers(LLVMTypeRef element, int first, int lanes);
LLVMValueRef splat(Emitter *em, LLVMValueRef value, int lanes); /* a vector stays as it is */
LLVMValueRef shuffle(Emitter *em, LLVMValueRef vector, int first, int lanes);
LLVMValueRef element_at(Emitter *em, LLVMValueRef value, int position); /* a scalar stays as it is */
LLVMValueRef declare_intrinsic(Emitter *em, const char *name, LLVMTypeRef *overloads, int overload_count);
LLVMValueRef call_intrinsic(Emitter *em, const char *name, LLVMTypeRef *overloads, int overload_count,
                            LLVMValueRef *args, int count);
LLVMValueRef call_member(Emitter *em, size_t offset, LLVMTypeRef type); /* of nnc_abi_call */
LLVMValueRef call_service(Emitter *em, size_t offset, LLVMTypeRef result, LLVMValueRef *args, int count);
LLVMValueRef opaque(Emitter *em, LLVMValueRef value); /* hides where a word, or an x86 register, came from */
LLVMValueRef stack_slot(Emitter *em, LLVMTypeRef type);
LLVMValueRef word_address(Emitter *em, LLVMValueRef words, int64_t position);
LLVMBasicBlockRef new_basic_block(Emitter *em);
void add_attribute(const Module *m, LLVMValueRef function, const char *name);

/* operations.c: a scalar operation on operands of type `from` that have equal lanes. */
LLVMValueRef emit_operation(Emitter *em, ScalarOp op, DType from, DType to, LLVMValueRef *args);

/* expression.c */
LLVMValueRef emit_expr(Emitter *em, Expr *e);
void emit_in_step(Emitter *em, Exprs exprs); /* emit_expr then finds each already computed */
LLVMValueRef variable_address(Emitter *em, Expr *local_or_symbol);

/* memory.c */
LLVMValueRef mask_bits(Emitter *em, int lanes); /* NULL if all lanes act */
LLVMValueRef emit_address(Emitter *em, const Expr *read, Expr *position);
LLVMValueRef emit_read(Emitter *em, Expr *read);
void emit_write(Emitter *em, Expr *read, LLVMValueRef value);

/* dots.c: one of the STMT_DOT_ kinds, on a sum and two factors that have equal lanes. */
LLVMValueRef emit_dot(Emitter *em, StmtKind kind, LLVMValueRef *args);

/* statements.c */
void emit_block(Emitter *em, Block block);

/* functions.c */
LLVMValueRef declare_kernel(Module *m, int number);
void define_kernel(Module *m, int number);
/* Runs the block, then calls the host functions of other modules that `then` names. */
LLVMValueRef define_host(Module *m, Frame *frame, const char *name, Block block, Strings then);
void call_host(Emitter *em, Block block); /* as a function of its own */
void return_unless(Emitter *em, LLVMValueRef succeeded);
int64_t frame_slot(Frame *frame, Expr *symbol);

#endif
