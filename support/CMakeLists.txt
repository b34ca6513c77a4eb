nnc_library(support PkgConfig::XXHASH)
