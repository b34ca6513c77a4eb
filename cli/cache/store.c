#include "cli/cache/store.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/file.h"
#include "support/text.h"

enum { KEY_DIGITS = 16 };

const char *cache_kind_name(CacheKind kind)
{
    static const char *const names[CACHE_KINDS] = {[CACHE_TUNING] = "tuning", [CACHE_BUILD] = "build"};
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

int64_t cache_limit(void)
{
    static const char units[] = "KMGT";
    const char *given = getenv("NNC_CACHE_SIZE"), *text = given && *given ? given : "4G";
    char *end;
    double bytes = strtod(text, &end);
    bool is_number = end != text && bytes >= 0;
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    end += unit != NULL;
    if (!is_number || (*end && strcasecmp(end, "B") != 0))
        fail("NNC_CACHE_SIZE is '%s', where a size such as 500M or 4G is wanted", printable(text));
    return (int64_t)fmin(bytes * pow(1000, unit ? (double)(unit - units + 1) : 0), 0x1p62);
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
    int parts;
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

static void write_entry(void *argument)
{
    const Entry *entry = argument;
    const char *path = entry_path(entry->kind, entry->key);
    make_folders(kind_folder(entry->kind), S_IRWXU);
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) /* write_file would write through it */
        fail("cannot write %s: it is not a regular file", printable(path));
    write_parts(path, entry->contents, entry->parts);
}

const char *cache_write(CacheKind kind, uint64_t key, const Blob *parts, int count)
{
    return attempt(write_entry, &(Entry){kind, key, (Blob *)parts, count});
}

void cache_touch(CacheKind kind, uint64_t key)
{
    utimensat(AT_FDCWD, entry_path(kind, key), NULL, 0);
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

typedef struct {
    const char *path;
    int64_t bytes;
    double used;
} Usage;

static int by_latest_use(const void *first, const void *second)
{
    const Usage *a = first, *b = second;
    return (a->used < b->used) - (a->used > b->used);
}

typedef struct {
    CacheKind kind;
    int64_t bytes;
} Allowance;

/* What a killed writer has left goes in its turn. */
static void trim_folder(void *argument)
{
    Allowance left = *(const Allowance *)argument;
    Strings paths = entry_paths(left.kind), drafts = files_named(left.kind, TEMPORARY_PREFIX, "");
    EACH (draft, drafts)
        PUSH(paths, draft);
    Usage *files = NEW_ARRAY(Usage, paths.count);
    EACH (path, paths) {
        struct stat status = {0};
        stat(path, &status);
        files[path_at] = (Usage){path, status.st_size,
                                 (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec * 1e-9};
    }
    qsort(files, (size_t)paths.count, sizeof *files, by_latest_use);
    for (int i = 0; i < paths.count; i++)
        if ((left.bytes -= files[i].bytes) < 0)
            unlink(files[i].path);
}

void cache_trim(CacheKind kind, int64_t bytes)
{
    attempt(trim_folder, &(Allowance){kind, bytes});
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
