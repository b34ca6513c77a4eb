/* --compress: an artifact whose weights are entropy-coded, and which brings its own decoder. */
#ifndef NNC_CODEGEN_COMPRESS_H
#define NNC_CODEGEN_COMPRESS_H

#include "codegen/llvm/llvm.h"

/* Returns the manifest to write, and adds the decoder to the code; unless the file would not be smaller. */
Manifest compress_weights(const Manifest *manifest, CodePath *code, const LlvmOptions *options);

#endif
