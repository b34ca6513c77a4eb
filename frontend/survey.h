/* A look at all that a model needs, before anything is built. */
#ifndef NNC_FRONTEND_SURVEY_H
#define NNC_FRONTEND_SURVEY_H

#include "frontend/body.h"

/* Fails with every operator that is unknown, or from too new an opset, and how often each is used. Fails too
 * if inlining functions would never end, or would pass a limit. */
void survey(Model *model, const Body *body);

#endif
