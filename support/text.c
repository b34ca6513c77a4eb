#include "support/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char *make_room(Text *text, size_t more)
{
    if (text->size + more >= text->capacity) {
        text->capacity = text->size * 2 + more + 1;
        char *larger = allocate(text->capacity, 1);
        text->bytes = text->size ? memcpy(larger, text->bytes, text->size) : larger;
    }
    text->size += more;
    return text->bytes + text->size - more;
}

void text_append(Text *text, const void *bytes, size_t size)
{
    char *end = make_room(text, size);
    if (size)
        memcpy(end, bytes, size);
    end[size] = '\0';
}

PRINTF_LIKE(2, 0) static void print_arguments(Text *text, const char *pattern, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, pattern, again);
    va_end(again);
    if (size < 0)
        fail("out of memory");
    vsnprintf(make_room(text, (size_t)size), (size_t)size + 1, pattern, arguments);
}

void text_print(Text *text, const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    print_arguments(text, pattern, arguments);
    va_end(arguments);
}

const char *text_string(const Text *text)
{
    return text->bytes ? text->bytes : "";
}

char *format_list(const char *pattern, va_list arguments)
{
    Text text = {0};
    print_arguments(&text, pattern, arguments);
    return text.bytes;
}

char *format(const char *pattern, ...)
{
    va_list arguments;
    va_start(arguments, pattern);
    char *text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

/* The length of the printable UTF-8 character at `s`, or 0 if there is none. */
static int printable_length(const unsigned char *s)
{
    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    int length = s[0] >= 0xf8 ? 0 : s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : s[0] >= 0xc0 ? 2 : 0;
    uint32_t code = s[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fU);
    }
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069); /* the line */
    return code >= smallest[length] && code <= 0x10ffff && !surrogate && !reorders ? length : 0;
}

const char *printable(const char *name)
{
    Text text = {0};
    for (const unsigned char *s = (const unsigned char *)name; *s;) {
        int length = printable_length(s);
        if (length)
            text_append(&text, s, (size_t)length);
        else
            text_print(&text, "\\x%02x", *s);
        s += length ? length : 1;
    }
    return text_string(&text);
}

bool matches_pattern(const char *pattern, const char *name)
{
    const char *after_star = NULL, *resume = NULL; /* only the latest star ever needs to take more */
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resume;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}
