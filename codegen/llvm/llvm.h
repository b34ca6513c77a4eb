/* From a program to machine code, through LLVM's C API. */
#ifndef NNC_CODEGEN_LLVM_LLVM_H
#define NNC_CODEGEN_LLVM_LLVM_H

#include "codegen/cpu/cpu.h"
#include "codegen/program.h"

typedef struct {
    const Cpu *cpu;
    bool approximate_math; /* with cpu/math.h; otherwise every function is the C library's */
} LlvmOptions;

/* Also settles the size of the program's frame. */
CodePath compile_program(Program *program, const LlvmOptions *options);

/* The object file of a program that is one kernel and no more. */
Blob *compile_kernel(const Program *program, const LlvmOptions *options);

/* The optimised LLVM IR, or the assembly. */
Blob *list_program(Program *program, const LlvmOptions *options, bool assembly);

/* Of the library that is loaded, such as "19.1.7". */
const char *llvm_version(void);

#endif
