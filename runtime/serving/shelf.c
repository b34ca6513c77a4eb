#include "runtime/serving/shelf.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/machine.h"

#define SUFFIX ".result"

enum { KEY_DIGITS = 32, NAME_BYTES = 80, BLOCK_BYTES = 4096 };

/* Other processes may be adding files too, so the folder is counted after each such part of its bound. */
enum { PARTS = 8 };

typedef struct {
    char text[NAME_BYTES];
} Name;

typedef struct {
    Name name;
    int64_t bytes;
    struct timespec used;
} File;

typedef struct {
    File *at;
    size_t count, capacity;
    int64_t bytes;
} Files;

static Name name_for(Digest key)
{
    Name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 SUFFIX, key.high, key.low);
    return name;
}

/* A draft is named as its result with more behind, so one that a killed process has left goes in its turn. */
static bool is_ours(const char *name)
{
    return strlen(name) < NAME_BYTES && strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static int64_t room_for(int64_t bytes)
{
    return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static uint64_t checksum_of(const Result *result)
{
    return nnc_hash(&result->key, (size_t)result->bytes - offsetof(Result, key), 0);
}

/* Keeping the bound. */

static bool add_file(Files *files, const char *name, const struct stat *status)
{
    if (files->count == files->capacity) {
        File *more = realloc(files->at, (2 * files->capacity + 64) * sizeof(File));
        if (!more)
            return false;
        files->at = more;
        files->capacity = 2 * files->capacity + 64;
    }
    File *file = &files->at[files->count++];
    *file = (File){.bytes = room_for(status->st_size), .used = status->st_mtim};
    memcpy(file->name.text, name, strlen(name));
    files->bytes += file->bytes;
    return true;
}

static bool list_files(const Shelf *shelf, Files *files)
{
    int copy = openat(shelf->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = copy < 0 ? NULL : fdopendir(copy);
    if (!listing) {
        if (copy >= 0)
            close(copy);
        return false;
    }
    bool whole = true;
    for (const struct dirent *entry; whole && (entry = readdir(listing));) {
        struct stat status;
        if (is_ours(entry->d_name) && fstatat(copy, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            whole = add_file(files, entry->d_name, &status);
    }
    closedir(listing);
    return whole;
}

static int by_use(const void *first, const void *second)
{
    struct timespec a = ((const File *)first)->used, b = ((const File *)second)->used;
    return a.tv_sec != b.tv_sec ? (a.tv_sec > b.tv_sec ? 1 : -1)
                                : (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* Removes what was used longest ago, until at most `most` bytes are left. */
static void trim(Shelf *shelf, int64_t most)
{
    Files files = {0};
    if (list_files(shelf, &files)) {
        if (files.bytes > most && files.count)
            qsort(files.at, files.count, sizeof(File), by_use);
        for (size_t i = 0; i < files.count && files.bytes > most; i++)
            if (unlinkat(shelf->folder, files.at[i].name.text, 0) == 0 || errno == ENOENT)
                files.bytes -= files.at[i].bytes;
        shelf->counted_bytes = files.bytes;
        shelf->added_bytes = 0;
    }
    free(files.at);
}

static bool make_room(Shelf *shelf, int64_t bytes)
{
    int64_t part = shelf->max_bytes / PARTS, most = shelf->max_bytes - bytes;
    if (most >= 0 && (shelf->added_bytes > part || shelf->counted_bytes + shelf->added_bytes > most))
        trim(shelf, bytes > part ? most : shelf->max_bytes - part);
    bool fits = shelf->counted_bytes + shelf->added_bytes <= most;
    shelf->added_bytes += fits ? bytes : 0;
    return fits;
}

/* Opening. */

static void make_folders(const char *folder)
{
    char path[PATH_MAX];
    for (size_t end = 1; end <= strlen(folder) && end < sizeof path; end++) {
        if (folder[end] == '/' || !folder[end]) {
            *(char *)mempcpy(path, folder, end) = '\0';
            mkdir(path, S_IRWXU); /* a failure shows when it is opened */
        }
    }
}

nnc_status nnc_shelf_open(Shelf *shelf, const char *folder, int64_t max_bytes)
{
    *shelf = (Shelf){-1, max_bytes, PTHREAD_MUTEX_INITIALIZER};
    if (!folder)
        return NNC_OK;
    make_folders(folder);
    shelf->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (shelf->folder < 0)
        return FAILURE(ARGUMENT, "cannot keep results in %.*s: %s", MESSAGE_BYTES / 2, folder,
                       strerror(errno));
    trim(shelf, max_bytes);
    return NNC_OK;
}

void nnc_shelf_close(Shelf *shelf)
{
    if (shelf->folder >= 0)
        close(shelf->folder);
    pthread_mutex_destroy(&shelf->lock);
}

/* Reading and writing. */

static bool transfer(int file, char *bytes, int64_t size, bool writing)
{
    while (size > 0) {
        ssize_t done = writing ? write(file, bytes, (size_t)size) : read(file, bytes, (size_t)size);
        if (done == 0 || (done < 0 && errno != EINTR))
            return false;
        bytes += done > 0 ? done : 0;
        size -= done > 0 ? done : 0;
    }
    return true;
}

static Result *read_file(int file, Digest key, int64_t most)
{
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_size < (off_t)sizeof(Result) || status.st_size > most)
        return NULL;
    Result *result = calloc(1, (size_t)status.st_size);
    if (result && transfer(file, (char *)result, status.st_size, false) && result->bytes == status.st_size &&
        memcmp(&result->key, &key, sizeof key) == 0 && result->checksum == checksum_of(result))
        return result;
    free(result);
    return NULL;
}

Result *nnc_shelf_read(const Shelf *shelf, Digest key)
{
    int file =
        shelf->folder < 0 ? -1 : openat(shelf->folder, name_for(key).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    Result *result = read_file(file, key, shelf->max_bytes);
    if (result)
        futimens(file, NULL);
    close(file);
    return result;
}

static void write_file(const Shelf *shelf, Result *result)
{
    Name name = name_for(result->key), draft = name;
    snprintf(draft.text + strlen(name.text), sizeof draft.text - strlen(name.text), ".%" PRIx64,
             (uint64_t)now_ns());
    int file = openat(shelf->folder, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return;
    result->checksum = checksum_of(result);
    bool written = transfer(file, (char *)result, result->bytes, true);
    if (close(file) != 0 || !written || renameat(shelf->folder, draft.text, shelf->folder, name.text) != 0)
        unlinkat(shelf->folder, draft.text, 0);
}

void nnc_shelf_write(Shelf *shelf, Result *result)
{
    if (shelf->folder < 0)
        return;
    pthread_mutex_lock(&shelf->lock);
    if (make_room(shelf, room_for(result->bytes)))
        write_file(shelf, result);
    pthread_mutex_unlock(&shelf->lock);
}
