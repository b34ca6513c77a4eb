#include "support/spelling.h"

#include <ctype.h>
#include <string.h>

#include "support/text.h"

enum { LONGEST = 256, MOST_EDITS = 3, SHORTEST_PREFIX = 4 };

static int least(int a, int b)
{
    return a < b ? a : b;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours. Case is free. */
static int edit_distance(const char *a, int a_size, const char *b, int b_size)
{
    int rows[3][LONGEST + 1];
    for (int i = 0; i <= a_size; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int k = 0; k <= b_size; k++) {
            row[k] = i && k ? least(least(above[k], row[k - 1]) + 1,
                                    above[k - 1] + !same_letter(a[i - 1], b[k - 1]))
                            : i + k;
            if (i > 1 && k > 1 && same_letter(a[i - 1], b[k - 2]) && same_letter(a[i - 2], b[k - 1]))
                row[k] = least(row[k], two_above[k - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

/* How far the name is from another, or -1 if it is too far to have been meant. */
static int remoteness(const char *name, const char *other)
{
    int size = (int)strnlen(name, LONGEST + 1), other_size = (int)strnlen(other, LONGEST + 1);
    if (size > LONGEST || other_size > LONGEST)
        return -1;
    int letters = size - (int)strspn(name, "-"), edits = edit_distance(name, size, other, other_size);
    if (edits <= least((letters + 1) / 3, MOST_EDITS))
        return edits;
    return letters >= SHORTEST_PREFIX && strncmp(name, other, (size_t)size) == 0 ? MOST_EDITS + edits : -1;
}

const char *suggestion(const char *name, Strings known)
{
    const char *nearest = NULL;
    int best = 0;
    EACH (other, known) {
        int distance = remoteness(name, other);
        if (distance >= 0 && (!nearest || distance < best)) {
            nearest = other;
            best = distance;
        }
    }
    return nearest ? format(" (did you mean '%s'?)", printable(nearest)) : "";
}
