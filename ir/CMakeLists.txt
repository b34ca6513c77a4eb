nnc_library(ir nnc_support m)
