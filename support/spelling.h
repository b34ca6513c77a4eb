/* Guessing what a mistyped name was meant to be. */
#ifndef NNC_SUPPORT_SPELLING_H
#define NNC_SUPPORT_SPELLING_H

#include "support/list.h"

/* Such as " (did you mean 'threads'?)", to follow the name in a message; or "" if none is near. */
const char *suggestion(const char *name, Strings known);

#endif
