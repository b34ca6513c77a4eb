/* nnc cache: where the cache is, what is in it, and emptying it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/cache/builds.h"
#include "cli/cache/store.h"
#include "cli/commands.h"
#include "cli/tuning/record.h"

static void list_entries(json_t *result)
{
    add_members(result, "{s:I, s:[]}", "max_bytes", (json_int_t)cache_limit(), "entries");
    for (CacheKind kind = 0; kind < CACHE_KINDS; kind++) {
        Keys keys = cache_keys(kind);
        EACH (key, keys) {
            Blob *contents = cache_read(kind, key);
            if (!contents)
                continue;
            const char *summary =
                kind == CACHE_BUILD ? summarise_build(contents) : summarise_record(key, contents);
            add_members(add_entry(result, "entries"), "{s:s, s:s, s:I, s:s?}", "kind", cache_kind_name(kind),
                        "key", format("%016" PRIx64, key), "bytes", (json_int_t)contents->size, "summary",
                        summary);
            blob_release(contents);
        }
    }
}

static void clear_entries(json_t *result)
{
    int removed = 0;
    for (CacheKind kind = 0; kind < CACHE_KINDS; kind++)
        removed += cache_clear(kind);
    add_members(result, "{s:i}", "removed", removed);
}

static void perform(Options *options, json_t *result)
{
    const char *action = options->action ? options->action : "";
    bool list = strcmp(action, "list") == 0, clear = strcmp(action, "clear") == 0;
    if (!list && !clear && strcmp(action, "dir") != 0)
        usage_error("cache takes dir, list or clear%s",
                    *action ? format(", not '%s'", printable(action)) : "");
    add_members(result, "{s:s}", "folder", valid_utf8(cache_folder()));
    if (list)
        list_entries(result);
    if (clear)
        clear_entries(result);
}

static void print_entries(const json_t *result, const json_t *entries)
{
    Grid grid = {.alignment = "lll"};
    double bytes = 0;
    size_t count = json_array_size(entries);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *summary = text_at(entry, "summary");
        grid_row(&grid, "%s\t%s\t%s", text_at(entry, "kind"), text_at(entry, "key"),
                 *summary ? summary : "damaged, or of a later format");
        bytes += number_at(entry, "bytes");
    }
    grid_print(&grid);
    printf("%zu entr%s, %s, in %s\n", count, count == 1 ? "y" : "ies", bytes_text(bytes),
           text_at(result, "folder"));
}

static void print(const json_t *result)
{
    const json_t *entries = json_object_get(result, "entries");
    double removed = number_at(result, "removed");
    if (entries)
        print_entries(result, entries);
    else if (removed >= 0)
        printf("Removed %.0f entr%s from %s\n", removed, removed == 1 ? "y" : "ies",
               text_at(result, "folder"));
    else
        puts(text_at(result, "folder"));
}

const Command cache_command = {
    "cache", CACHE, "dir|list|clear", "Find, list or empty the cache of builds and of what -O3 measured",
    perform, print};
