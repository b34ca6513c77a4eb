nnc_library(transforms nnc_ir)
