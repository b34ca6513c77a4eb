nnc_library(ir nnc_support m)

# Every weight of a model goes through these loops, and GCC vectorises them only at this level.
set_source_files_properties(evaluate/lanes.c evaluate/sweep.c PROPERTIES
                            COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
