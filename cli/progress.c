#include "cli/progress.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/report.h"

enum { BAR_COLUMNS = 24, LINE_COLUMNS = 72 };

Progress progress_begin(const char *title)
{
    return (Progress){isatty(STDERR_FILENO) && !notes_are_silent(), title};
}

/* A line that wrapped could not be overwritten. */
static void overwrite_line(const char *text)
{
    struct winsize window = {0};
    bool narrow =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col && window.ws_col <= LINE_COLUMNS;
    int columns = narrow ? window.ws_col - 1 : LINE_COLUMNS;
    fprintf(stderr, "%-*.*s\r", columns, columns, text);
}

void progress_show(Progress progress, double done, const char *activity)
{
    if (!progress.visible)
        return;
    done = fmin(done, 1);
    char bar[BAR_COLUMNS + 1] = {0};
    for (int i = 0; i < BAR_COLUMNS; i++)
        bar[i] = i + 1 <= done * BAR_COLUMNS ? '#' : '.';
    overwrite_line(format("%s [%s] %3.0f%% %s", progress.title, bar, 100 * done, activity));
}

void progress_end(Progress progress)
{
    if (progress.visible)
        overwrite_line("");
}
