/* Where the importer must choose between two ranks, only the rest of the model can tell which is right. So it
 * guesses, and if the import then fails it starts again with the latest guesses overruled first. */
#ifndef NNC_FRONTEND_GUESSES_H
#define NNC_FRONTEND_GUESSES_H

#include "support/list.h"

/* A zeroed one is ready for the first import. */
typedef struct {
    LIST(bool) overruled;
    int made; /* in this import */
    int imports;
} Guesses;

/* Whether the next guess is to go the other way. */
bool overrules_guess(Guesses *guesses);

/* After a failure: prepares another import, if one is worth trying. */
bool revise_guesses(Guesses *guesses);

#endif
