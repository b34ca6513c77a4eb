/* From a program's kernels to cubins and PTX, through NVRTC, which is loaded only now. */
#ifndef NNC_CODEGEN_CUDA_NVRTC_H
#define NNC_CODEGEN_CUDA_NVRTC_H

#include "codegen/cuda/target.h"
#include "codegen/program.h"

/* Both fail, saying what to install, if NVRTC cannot be found. */
CudaCode compile_cuda(const Program *program, const CudaTarget *target);
int nvrtc_version(void); /* 13000 for 13.0 */

#endif
