/* Only names tell a cache from any other input and output of one shape. */
#include <ctype.h>
#include <string.h>

#include "cli/advise/advise.h"
#include "cli/report.h"

static bool is_among(const char *word, const char *words)
{
    return strstr(words, format(" %s ", word)) != NULL;
}

/* What is left of a name without the words that say which end of a step it is. */
static const char *subject_of(const char *name, bool *is_memory)
{
    Text subject = {0};
    char *rest = format("%s", name);
    for (char *c = rest; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    for (const char *word; (word = strsep(&rest, "._-/:"));) {
        *is_memory |= is_among(word, " past prev previous cache state ");
        if (strcmp(word, "values") == 0 && strcmp(text_string(&subject), "key ") == 0)
            subject = (Text){0}; /* past_key_values */
        else if (!is_among(word, " past prev previous present next new updated in out input output "))
            text_print(&subject, "%s ", word);
    }
    return text_string(&subject);
}

static bool could_feed(const nnc_port *output, const nnc_port *input)
{
    bool fits = output->dtype == input->dtype && output->rank == input->rank;
    for (int axis = 0; fits && axis < input->rank; axis++)
        fits = input->axes[axis].size == NNC_UNKNOWN || input->axes[axis].size == output->axes[axis].size;
    return fits;
}

static const nnc_port *successor_of(const nnc_model *model, const nnc_port *input)
{
    bool is_memory = false, unused = false;
    const char *subject = subject_of(input->name, &is_memory);
    const nnc_port *output;
    for (size_t i = 0; is_memory && (output = nnc_model_output(model, i)); i++)
        if (could_feed(output, input) && strcmp(subject_of(output->name, &unused), subject) == 0)
            return output;
    return NULL;
}

/* With a star for the last words, which they share. */
static const char *pattern_of(const char *past, const char *present)
{
    int left = (int)strlen(past), right = (int)strlen(present), shared = 0;
    while (shared < left && shared < right && past[left - shared - 1] == present[right - shared - 1])
        shared++;
    while (shared && shared < left && !ispunct((unsigned char)past[left - shared - 1]))
        shared--;
    return format("%.*s*=%.*s*", left - shared, past, right - shared, present);
}

const char *state_flags(const nnc_model *model)
{
    const char *singly = "", *pattern = NULL;
    bool has_one_pattern = true;
    size_t pairs = 0;
    const nnc_port *input;
    for (size_t i = 0; (input = nnc_model_input(model, i)); i++) {
        const nnc_port *output = successor_of(model, input);
        if (!output)
            continue;
        singly = joined_flags(singly,
                              format("--state %s", shell_word(format("%s=%s", input->name, output->name))));
        const char *own = pattern_of(input->name, output->name);
        pattern = pairs++ ? pattern : own;
        has_one_pattern &= strcmp(own, pattern) == 0 && *own != '*';
    }
    return pairs > 1 && has_one_pattern ? format("--state %s", shell_word(pattern)) : singly;
}
