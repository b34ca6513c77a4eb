/* Any result as a web page: report.html, with the result's JSON in it. The page's scripts draw the rest. */
#ifndef NNC_CLI_HTML_PAGE_H
#define NNC_CLI_HTML_PAGE_H

#include <jansson.h>

void write_page(const json_t *result, const char *path);

#endif
