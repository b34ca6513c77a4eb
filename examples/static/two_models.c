/* Shows one drawing to two builds of the digits model. Both are inside this program, which opens no file. */
#include <stdio.h>
#include <stdlib.h>

#include "exact.h"
#include "small.h"

enum { SIDE = 8, DIGITS = 10 };

static const char drawing[] = "...##..."
                              "..####.."
                              "..#..##."
                              "..#...#."
                              "..#...#."
                              "..#..##."
                              "..####.."
                              "...##...";

static nnc_status report(const char *name, nnc_context *context)
{
    float pixels[SIDE * SIDE], probabilities[DIGITS];
    for (int i = 0; i < SIDE * SIDE; i++)
        pixels[i] = drawing[i] == '#';
    nnc_tensor input = {.dtype = NNC_FLOAT32, .rank = 4, .shape = {1, 1, SIDE, SIDE}, .data = pixels};
    nnc_tensor output = {.data = probabilities, .capacity = sizeof probabilities};
    nnc_status status = nnc_run(context, &input, 1, &output, 1, NULL);
    if (status != NNC_OK)
        return status;
    int best = 0;
    for (int digit = 1; digit < DIGITS; digit++)
        best = probabilities[digit] > probabilities[best] ? digit : best;
    printf("%s reads a %d, with probability %.4f\n", name, best, probabilities[best]);
    return NNC_OK;
}

static nnc_status ask(const char *name, const nnc_linked_model *linked)
{
    nnc_model *model = NULL;
    nnc_context *context = NULL;
    nnc_status status = nnc_model_load_linked(linked, NULL, &model);
    if (status == NNC_OK)
        status = nnc_context_create(model, NULL, &context);
    if (status == NNC_OK)
        status = report(name, context);
    nnc_context_free(context);
    nnc_model_free(model);
    return status;
}

int main(void)
{
    if (ask("exact", &exact_model) == NNC_OK && ask("small", &small_model) == NNC_OK)
        return EXIT_SUCCESS;
    fprintf(stderr, "two_models: %s\n", nnc_last_error());
    return EXIT_FAILURE;
}
