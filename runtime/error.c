#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A larger `size` was never set. */
enum { MAX_OPTIONS_BYTES = 4096 };

static _Thread_local char last_error[MESSAGE_BYTES];

const char *nnc_last_error(void)
{
    return last_error;
}

const char *nnc_version(void)
{
    return NNC_VERSION;
}

void nnc_set_error(const char *pattern, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(message, sizeof message, pattern, arguments);
    va_end(arguments);
    /* Names come from the model, and must not steer a terminal or forge a line of a log. */
    for (char *c = message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    memcpy(last_error, message, strlen(message) + 1);
}

nnc_status nnc_read_options(const void *given, void *options, size_t size)
{
    memset(options, 0, size);
    if (!given)
        return NNC_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t) || given_size > MAX_OPTIONS_BYTES)
        return FAILURE(ARGUMENT, "the options' size is %zu: set it to the sizeof the structure", given_size);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return FAILURE(ARGUMENT, "an option is set that this runtime (" NNC_VERSION ") does not have");
    memcpy(options, given, given_size < size ? given_size : size);
    return NNC_OK;
}
