/* Loads the compiled digits model and asks it to read the drawing below.
 *
 *     nnc compile digits.onnx -o digits.so
 *     cc classify.c -lnnc -o classify
 *     ./classify digits.so */
#include <nnc.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 8, DIGITS = 10 };

static const char *const drawing[SIDE] = {
    "..####..", //
    ".....#..", //
    "....##..", //
    "...##...", //
    "....##..", //
    ".....##.", //
    ".....##.", //
    "..####..", //
};

static nnc_status classify(nnc_context *context)
{
    float pixels[SIDE][SIDE];
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            pixels[y][x] = drawing[y][x] == '#';

    nnc_tensor input = {.dtype = NNC_FLOAT32, .rank = 4, .shape = {1, 1, SIDE, SIDE}, .data = pixels};
    nnc_tensor output = {0}; /* the context supplies its memory */
    nnc_status status = nnc_run(context, &input, 1, &output, 1, NULL);
    if (status != NNC_OK)
        return status;

    const float *probabilities = output.data;
    int best = 0;
    for (int digit = 1; digit < DIGITS; digit++)
        if (probabilities[digit] > probabilities[best])
            best = digit;
    for (int y = 0; y < SIDE; y++)
        puts(drawing[y]);
    printf("is a %d, with probability %.3f\n", best, probabilities[best]);
    return NNC_OK;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: classify digits.so\n", stderr);
        return 2;
    }
    nnc_model *model = NULL;
    nnc_context *context = NULL;
    nnc_status status = nnc_model_load(argv[1], NULL, &model);
    if (status == NNC_OK)
        status = nnc_context_create(model, NULL, &context);
    if (status == NNC_OK)
        status = classify(context);
    if (status != NNC_OK)
        fprintf(stderr, "classify: %s\n", nnc_last_error());
    nnc_context_free(context);
    nnc_model_free(model);
    return status == NNC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
