#include "support/file.h"

#include <dirent.h>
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
    const char *path, *folder;
    int file; /* that keeps one without a name alive; else -1 */
} Temporary;

/* Beyond this many open files, temporary ones get names, so as not to reach the process's limit. */
enum { MOST_DESCRIPTORS = 256 };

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

void remove_temporaries(void)
{
    pid_t child = writer;
    if (child && kill(child, SIGTERM) == 0)
        waitpid(child, NULL, 0);
    for (const Temporary *file = temporaries; file; file = file->next)
        if (file->file < 0)
            unlink(file->path);
}

static void remove_all_and_die(int number)
{
    remove_temporaries();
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

static Temporary *find_temporary(const char *path)
{
    pthread_mutex_lock(&lock);
    Temporary *file = temporaries;
    while (file && strcmp(file->path, path) != 0)
        file = file->next;
    pthread_mutex_unlock(&lock);
    return file;
}

static void discard(Temporary *file)
{
    pthread_mutex_lock(&lock);
    if (file->file >= 0)
        close(file->file);
    else if (*file->path)
        unlink(file->path);
    file->path = "";
    file->file = -1;
    pthread_mutex_unlock(&lock);
}

void discard_temporary(const char *path)
{
    discard(find_temporary(path));
}

static void remove_temporary(void *argument)
{
    Temporary *file = argument;
    discard(file);
    pthread_mutex_lock(&lock);
    Temporary *_Atomic *link = &temporaries;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    pthread_mutex_unlock(&lock);
}

static Temporary *remove_later(const char *folder)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_fatal_signals);
    Temporary *file = NEW(Temporary);
    *file = (Temporary){.path = "", .folder = folder, .file = -1};
    defer(remove_temporary, file);
    pthread_mutex_lock(&lock);
    file->next = temporaries;
    temporaries = file;
    pthread_mutex_unlock(&lock);
    return file;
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

/* Unlike mkstemp, this lets the name be listed before the file exists, and gives the usual mode. */
static const char *hidden_name(Temporary *file)
{
    uint64_t tag;
    if (getentropy(&tag, sizeof tag) != 0)
        fail("cannot name a temporary file: %s", strerror(errno));
    return file->path = format("%s" TEMPORARY_PREFIX "%016llx", file->folder, (unsigned long long)tag);
}

static bool open_nameless(Temporary *file)
{
    file->file = open(*file->folder ? file->folder : ".", O_TMPFILE | O_RDWR, 0666);
    if (file->file < 0)
        return false;
    file->path = format("/proc/self/fd/%d", file->file);
    if (file->file > STDERR_FILENO && file->file < MOST_DESCRIPTORS && access(file->path, W_OK) == 0)
        return true;
    discard(file);
    return false;
}

const char *temporary_file(const char *beside)
{
    const Temporary *other = beside ? find_temporary(beside) : NULL;
    bool anywhere = !beside || is_stream(beside);
    Temporary *file = remove_later(other      ? other->folder
                                   : anywhere ? temporary_folder()
                                              : folder_of(resolved(beside)));
    if (open_nameless(file))
        return file->path;
    int created = open(hidden_name(file), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (created < 0)
        cannot_write(anywhere || other ? file->folder : beside, errno);
    close(created);
    return file->path;
}

const char *name_for_messages(const char *path)
{
    const Temporary *file = find_temporary(path);
    return !file ? path : format("a file in %s", *file->folder ? file->folder : "the working folder");
}

static int write_piece(void *file, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, file) == size ? 0 : errno;
}

/* Writes into the existing file `target`. Failures are about `path`. */
static void write_into(const char *target, const char *path, const Blob *parts, int count)
{
    bool standard = strcmp(target, "-") == 0;
    FILE *file = standard ? stdout : fopen(target, "wbe");
    int error = file ? 0 : errno;
    for (const Blob *part = parts; file && !error && part < parts + count; part++)
        error = blob_scan(part, write_piece, file);
    if (file && (standard ? fflush(file) : fclose(file)) != 0 && !error)
        error = errno;
    if (error)
        cannot_write(name_for_messages(path), error);
}

/* A link cannot replace a file, so then the temporary one has a name for a moment. */
static bool give_name(const Temporary *file, const char *path)
{
    const char *named = file->path;
    if (file->file >= 0) {
        if (linkat(AT_FDCWD, file->path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
            return true;
        named = hidden_name(remove_later(file->folder));
        if (linkat(AT_FDCWD, file->path, AT_FDCWD, named, AT_SYMLINK_FOLLOW) != 0)
            return false;
    }
    return rename(named, path) == 0;
}

void replace_file(const char *temporary, const char *path)
{
    Temporary *source = find_temporary(temporary);
    const Temporary *target = find_temporary(path);
    bool into_nameless = target && target->file >= 0;
    if (is_stream(path) || (into_nameless && source->file < 0)) {
        Blob *contents = blob_map(temporary);
        write_into(path, path, contents, 1);
        blob_release(contents);
    } else if (into_nameless ? dup2(source->file, target->file) < 0 : !give_name(source, resolved(path))) {
        cannot_write(name_for_messages(path), errno);
    }
    discard(source);
}

void write_parts(const char *path, const Blob *parts, int count)
{
    if (is_stream(path)) {
        write_into(path, path, parts, count);
        return;
    }
    const char *temporary = temporary_file(path);
    write_into(temporary, path, parts, count);
    replace_file(temporary, path);
}

void write_file(const char *path, const void *data, size_t size)
{
    write_parts(path, &(Blob){(void *)data, size}, 1);
}

const char *without_suffix(const char *path)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot && dot != name ? format("%.*s", (int)(dot - path), path) : path;
}

Strings folder_entries(const char *path)
{
    struct dirent **found;
    int count = scandir(path, &found, NULL, versionsort);
    if (count < 0)
        fail("cannot read %s: %s", printable(path), strerror(errno));
    defer(free, (void *)found);
    for (int i = 0; i < count; i++)
        defer(free, found[i]);
    Strings names = {0};
    for (int i = 0; i < count; i++)
        if (*found[i]->d_name != '.')
            PUSH(names, found[i]->d_name);
    return names;
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    if (!first || !second)
        return false;
    return strcmp(first, second) == 0 ||
           (stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

void make_folders(const char *path, mode_t mode)
{
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));)
        mkdir(format("%.*s", (int)(slash - path), path), mode);
    mkdir(path, mode);
}

int64_t file_bytes(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}
