/* A look at all that a model needs, before anything is built. */
#ifndef NNC_FRONTEND_SURVEY_H
#define NNC_FRONTEND_SURVEY_H

#include "frontend/body.h"
#include "frontend/counts.h"

/* Returns every operator that is unknown, or from too new an opset, and how often each is used. Fails if
 * inlining functions would never end, or would pass a limit. */
Counts survey(Model *model, const Body *body);

/* Lists them all in one failure, if there are any. */
void refuse_unsupported(Counts unsupported);

#endif
