/* The compile driver: frontend, passes and code generation in a row. */
#ifndef NNC_CLI_DRIVER_H
#define NNC_CLI_DRIVER_H

#include "codegen/codegen.h"
#include "frontend/frontend.h"
#include "transforms/pipeline.h"

typedef struct {
    ImportOptions import;
    PipelineOptions pipeline;
    const char *cpu;   /* NULL for native */
    const char *flags; /* the options as they were given, to be recorded in the artifact */
    enum { EMIT_SO, EMIT_IR, EMIT_DOT, EMIT_LLVM, EMIT_ASM } emit;
} CompileOptions;

/* Compiles the ONNX file to `output` ("-" is standard output), which is replaced only on success. The
 * statistics are zero unless code was generated. */
CodeStatistics compile_model(const char *model, const char *output, const CompileOptions *options);

#endif
