#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/blob.h"
#include "support/text.h"

typedef struct Temporary {
    struct Temporary *_Atomic next;
    const char *path;
} Temporary;

/* The files of all sessions. The signal handler reads the list without the lock. */
static Temporary *_Atomic temporaries;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The child that is being waited for, or 0. */
static _Atomic pid_t writer;

int wait_for_writer(pid_t child)
{
    int status = 0;
    writer = child;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    writer = 0;
    return status;
}

static void remove_all_and_die(int number)
{
    pid_t child = writer;
    if (child && kill(child, SIGTERM) == 0)
        waitpid(child, NULL, 0);
    for (const Temporary *file = temporaries; file; file = file->next)
        unlink(file->path);
    signal(number, SIG_DFL);
    raise(number);
}

/* Leaves alone the signals that the process ignores or handles itself. */
static void catch_fatal_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGABRT,
                                SIGBUS, SIGSEGV, SIGILL,  SIGFPE,  SIGXCPU, SIGXFSZ};
    for (int i = 0; i < LENGTH(fatal); i++) {
        struct sigaction earlier;
        if (sigaction(fatal[i], NULL, &earlier) == 0 && earlier.sa_handler == SIG_DFL)
            sigaction(fatal[i], &(struct sigaction){.sa_handler = remove_all_and_die}, NULL);
    }
}

static void remove_temporary(void *argument)
{
    const Temporary *file = argument;
    unlink(file->path);
    pthread_mutex_lock(&lock);
    Temporary *_Atomic *link = &temporaries;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    pthread_mutex_unlock(&lock);
}

static void remove_later(const char *path)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_fatal_signals);
    Temporary *file = NEW(Temporary);
    file->path = path;
    defer(remove_temporary, file);
    pthread_mutex_lock(&lock);
    file->next = temporaries;
    temporaries = file;
    pthread_mutex_unlock(&lock);
}

static _Noreturn void cannot_write(const char *path, int error)
{
    fail("cannot write %s: %s", strcmp(path, "-") == 0 ? "standard output" : printable(path),
         strerror(error));
}

static bool is_stream(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return true;
    if (stat(path, &status) != 0)
        return false;
    if (S_ISDIR(status.st_mode))
        cannot_write(path, EISDIR);
    return !S_ISREG(status.st_mode);
}

/* Writing to a symbolic link replaces the file that it leads to. */
static const char *resolved(const char *path)
{
    char *target = realpath(path, NULL);
    if (!target)
        return path;
    defer(free, target);
    return target;
}

/* With its final slash, or empty for the working folder. */
static const char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return format("%.*s", slash ? (int)(slash + 1 - path) : 0, path);
}

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return format("%s/", folder && *folder ? folder : "/tmp");
}

const char *temporary_file(const char *beside)
{
    bool anywhere = !beside || is_stream(beside);
    const char *folder = anywhere ? temporary_folder() : folder_of(resolved(beside));
    uint64_t tag;
    if (getentropy(&tag, sizeof tag) != 0)
        fail("cannot name a temporary file: %s", strerror(errno));
    /* Unlike mkstemp, this lets the name be listed before the file exists, and gives the usual mode. */
    const char *path = format("%s" TEMPORARY_PREFIX "%016llx", folder, (unsigned long long)tag);
    remove_later(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        cannot_write(anywhere ? folder : beside, errno);
    close(file);
    return path;
}

/* Writes into the existing file `target`. Failures are about `path`. */
static void write_into(const char *target, const char *path, const void *data, size_t size)
{
    bool standard = strcmp(target, "-") == 0;
    FILE *file = standard ? stdout : fopen(target, "wbe");
    if (!file)
        cannot_write(path, errno);
    int error = size && fwrite(data, 1, size, file) != size ? errno : 0;
    if ((standard ? fflush(file) : fclose(file)) != 0 && !error)
        error = errno;
    if (error)
        cannot_write(path, error);
}

void replace_file(const char *temporary, const char *path)
{
    if (is_stream(path)) {
        Blob *contents = blob_map(temporary);
        write_into(path, path, contents->data, contents->size);
        blob_release(contents);
    } else if (rename(temporary, resolved(path)) != 0) {
        cannot_write(path, errno);
    }
}

void write_file(const char *path, const void *data, size_t size)
{
    if (is_stream(path)) {
        write_into(path, path, data, size);
        return;
    }
    const char *temporary = temporary_file(path);
    write_into(temporary, path, data, size);
    replace_file(temporary, path);
}

int64_t file_bytes(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}
