#include "cli/cache.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/file.h"
#include "support/text.h"

enum { KEY_DIGITS = 16 };

const char *cache_kind_name(CacheKind kind)
{
    static const char *const names[CACHE_KINDS] = {[CACHE_TUNING] = "tuning"};
    return names[kind];
}

const char *cache_folder(void)
{
    const char *own = getenv("NNC_CACHE_DIR"), *shared = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (own && *own)
        return own;
    if (shared && *shared == '/') /* XDG says to ignore a relative one */
        return format("%s/nnc", shared);
    if (!home || !*home)
        fail("there is no folder for the cache: set NNC_CACHE_DIR");
    return format("%s/.cache/nnc", home);
}

static const char *kind_folder(CacheKind kind)
{
    return format("%s/%s", cache_folder(), cache_kind_name(kind));
}

static const char *entry_path(CacheKind kind, uint64_t key)
{
    return format("%s/%016" PRIx64 ".%s", kind_folder(kind), key, cache_kind_name(kind));
}

typedef struct {
    CacheKind kind;
    uint64_t key;
    Blob *contents;
} Entry;

static void read_entry(void *argument)
{
    Entry *entry = argument;
    entry->contents = blob_map(entry_path(entry->kind, entry->key));
}

Blob *cache_read(CacheKind kind, uint64_t key)
{
    Entry entry = {kind, key};
    return attempt(read_entry, &entry) ? NULL : entry.contents;
}

/* What goes wrong here shows when the file is written. */
static void make_folders_for(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(format("%.*s", (int)(slash - path), path), S_IRWXU);
}

static void write_entry(void *argument)
{
    const Entry *entry = argument;
    const char *path = entry_path(entry->kind, entry->key);
    make_folders_for(path);
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) /* write_file would write through it */
        fail("cannot write %s: it is not a regular file", printable(path));
    write_file(path, entry->contents->data, entry->contents->size);
}

const char *cache_write(CacheKind kind, uint64_t key, const void *data, size_t size)
{
    return attempt(write_entry, &(Entry){kind, key, blob_view(data, size)});
}

/* The regular files whose name is `prefix`, a key and `suffix`, in order. */
static Strings files_named(CacheKind kind, const char *prefix, const char *suffix)
{
    const char *folder = kind_folder(kind);
    struct dirent **found;
    int count = scandir(folder, &found, NULL, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        fail("cannot read %s: %s", printable(folder), strerror(errno));
    if (count >= 0)
        defer(free, (void *)found);
    Strings paths = {0};
    for (int i = 0; i < count; i++) {
        defer(free, found[i]);
        const char *name = found[i]->d_name, *path = format("%s/%s", folder, name);
        size_t start = strlen(prefix);
        struct stat status;
        if (strncmp(name, prefix, start) == 0 && strspn(name + start, "0123456789abcdef") == KEY_DIGITS &&
            strcmp(name + start + KEY_DIGITS, suffix) == 0 && lstat(path, &status) == 0 &&
            S_ISREG(status.st_mode))
            PUSH(paths, path);
    }
    return paths;
}

static Strings entry_paths(CacheKind kind)
{
    return files_named(kind, "", format(".%s", cache_kind_name(kind)));
}

Keys cache_keys(CacheKind kind)
{
    Strings paths = entry_paths(kind);
    Keys keys = {0};
    EACH (path, paths)
        PUSH(keys, strtoull(basename(path), NULL, 16));
    return keys;
}

static int remove_files(Strings paths)
{
    EACH (path, paths)
        if (unlink(path) != 0 && errno != ENOENT)
            fail("cannot remove %s: %s", printable(path), strerror(errno));
    return paths.count;
}

int cache_clear(CacheKind kind)
{
    int count = remove_files(entry_paths(kind));
    remove_files(files_named(kind, TEMPORARY_PREFIX, ""));
    rmdir(kind_folder(kind)); /* unless it holds something else */
    return count;
}
