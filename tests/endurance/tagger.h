/* What the programs here know of their model, tests/fleet_models.py's tagger: ids [batch, seq] become tags
 * [batch, seq, TAGS], and each token's depend on that token alone. */
#ifndef NNC_TESTS_ENDURANCE_TAGGER_H
#define NNC_TESTS_ENDURANCE_TAGGER_H

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/nnc.h"

enum { TOKENS = 50, TAGS = 32 };

#define REQUIRE(condition) require(condition, #condition)

static inline void require(bool holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "%s does not hold; the last error was: %s\n", condition, nnc_last_error());
        exit(EXIT_FAILURE);
    }
}

typedef struct {
    float of[TOKENS][TAGS];
} Answers;

/* From a file of raw floats, which another engine has computed. */
static inline void read_answers(const char *path, Answers *answers)
{
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fread(answers, sizeof *answers, 1, file) == 1);
    fclose(file);
}

static inline bool is_right(const Answers *answers, const nnc_tensor *ids, const nnc_tensor *tags)
{
    bool right = tags->rank == 3 && tags->shape[0] == ids->shape[0] && tags->shape[1] == ids->shape[1];
    for (int64_t i = 0; right && i < ids->shape[0] * ids->shape[1] * TAGS; i++)
        right =
            fabsf(((float *)tags->data)[i] - answers->of[((int64_t *)ids->data)[i / TAGS]][i % TAGS]) < 1e-4F;
    return right;
}

#endif
