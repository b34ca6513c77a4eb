#include "cli/html/page.h"

#include <assert.h>
#include <string.h>

#include "cli/report.h"
#include "report_template.h"
#include "support/file.h"

#define PLACEHOLDER "{\"command\": \"none\"}"

void write_page(const json_t *result, const char *path)
{
    const char *template = (const char *)report_template, *gap = strstr(template, PLACEHOLDER);
    assert(gap);
    Text page = {0};
    text_append(&page, template, (size_t)(gap - template));
    /* Markup can only be in JSON's strings, where an escape means the same. */
    for (const char *rest = compact_json(result); *rest;) {
        size_t plain = strcspn(rest, "<>&");
        text_append(&page, rest, plain);
        rest += plain;
        if (*rest)
            text_print(&page, "\\u%04x", *rest++);
    }
    text_print(&page, "%s", gap + strlen(PLACEHOLDER));
    write_file(path, page.bytes, page.size);
}
