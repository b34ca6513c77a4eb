nnc_library(support PkgConfig::XXHASH Threads::Threads)
