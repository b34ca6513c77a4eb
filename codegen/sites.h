/* What the sites of a program read and write, for reports. */
#ifndef NNC_CODEGEN_SITES_H
#define NNC_CODEGEN_SITES_H

#include "codegen/program.h"

/* The bytes that a launch reads and writes, as a cost of ir/cost.h. */
Expr *site_traffic(const Site *site);

/* For each site, the earlier ones that wrote what it reads. What a loop or a branch passes on is not
 * followed. */
Integers *site_sources(Sites sites);

/* The tensor that holds a site's result, which may be larger, as a concat is. */
typedef struct {
    int argument; /* of the kernel; -1 if it does not write the result */
    DType dtype;
    Expr *start, *count; /* in elements: from the tensor's start to the argument, and of the tensor */
} Written;

Written site_result(const Site *site);

typedef enum { FLOAT_UNITS, INTEGER_UNITS, HALF_UNITS } Units;

/* Which of a processor's units bound its arithmetic. */
Units site_units(const Site *site);

#endif
