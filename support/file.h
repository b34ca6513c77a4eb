/* Writing files so that a failure or an interruption leaves an earlier file as it was, and nothing else
 * behind: write a temporary file beside it, then rename. */
#ifndef NNC_SUPPORT_FILE_H
#define NNC_SUPPORT_FILE_H

#include <sys/types.h>

#include "support/session.h"

/* The name of a temporary file is this and 16 hexadecimal digits. */
#define TEMPORARY_PREFIX ".nnc-"

/* Creates an empty hidden file that can later replace `beside`, or one in TMPDIR if that is NULL. It is
 * removed when the session ends, or when a signal ends the process. */
const char *temporary_file(const char *beside);

/* Waits for a child process that writes temporary files, and returns its status as waitpid does. A signal
 * that ends this process meanwhile ends the child first, which could otherwise bring a removed file back. */
int wait_for_writer(pid_t child);

/* Moves a file from temporary_file(path) to `path` in one step, so that a process which has the earlier file
 * open keeps it. What cannot be replaced (a device, a pipe, or "-" for standard output) is written to. */
void replace_file(const char *temporary, const char *path);

/* Replaces `path` likewise, with these bytes. */
void write_file(const char *path, const void *data, size_t size);

/* Or 0 if there is no such file. */
int64_t file_bytes(const char *path);

#endif
