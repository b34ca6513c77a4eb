/* A depth-first search, cut short so that a model which is simply wrong is soon refused. */
#include "frontend/guesses.h"

enum { MOST_IMPORTS = 64 };

bool overrules_guess(Guesses *guesses)
{
    if (guesses->made == guesses->overruled.count)
        PUSH(guesses->overruled, false);
    return guesses->overruled.at[guesses->made++];
}

bool revise_guesses(Guesses *guesses)
{
    int kept = guesses->made;
    while (kept && guesses->overruled.at[kept - 1])
        kept--;
    if (!kept || ++guesses->imports == MOST_IMPORTS)
        return false;
    guesses->overruled.at[kept - 1] = true;
    guesses->overruled.count = kept;
    guesses->made = 0;
    return true;
}
