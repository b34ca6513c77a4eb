/* Importing what can be imported of a model that will not compile, to find all that is wrong with it. */
#ifndef NNC_FRONTEND_PARTIAL_H
#define NNC_FRONTEND_PARTIAL_H

#include "frontend/job.h"

/* Leaves the model's graph without outputs, fit only for counting. Returns the failures, apart from those of
 * unsupported operators. A wrong option still fails. */
Strings import_partly(ImportJob *job);

#endif
