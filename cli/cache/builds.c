/* An entry is the artifact, then the summary of its compile as JSON, then a Seal. */
#include "cli/cache/builds.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cli/cache/key.h"
#include "cli/cache/store.h"
#include "cli/lossy/request.h"
#include "cli/model.h"
#include "cli/report.h"
#include "support/file.h"

typedef struct {
    XXH128_hash_t key;
    uint64_t artifact_bytes, checksum; /* of the artifact and the summary */
} Seal;

typedef struct {
    const char *model;
    const CompileOptions *options;
    char source[SOURCE_HASH_BYTES];
    XXH128_hash_t key;
} Lookup;

static int hash_piece(void *state, const void *bytes, size_t size)
{
    XXH3_64bits_update(state, bytes, size);
    return 0;
}

static uint64_t checksum_of(Blob artifact, Blob summary)
{
    XXH3_state_t state = {0};
    XXH3_64bits_reset(&state);
    blob_scan(&artifact, hash_piece, &state);
    return XXH3_64bits_withSeed(summary.data, summary.size, XXH3_64bits_digest(&state));
}

/* The summary, or NULL if the entry is damaged. */
static json_t *open_entry(const Blob *entry, Seal *seal)
{
    if (entry->size < sizeof *seal)
        return NULL;
    size_t size = entry->size - sizeof *seal;
    memcpy(seal, (const char *)entry->data + size, sizeof *seal);
    if (seal->artifact_bytes > size)
        return NULL;
    Blob summary = {(char *)entry->data + seal->artifact_bytes, size - seal->artifact_bytes};
    bool is_whole = checksum_of((Blob){entry->data, seal->artifact_bytes}, summary) == seal->checksum;
    return is_whole ? owned_json(json_loadb(summary.data, summary.size, 0, NULL)) : NULL;
}

const char *summarise_build(const Blob *entry)
{
    const json_t *summary = open_entry(entry, &(Seal){0});
    return summary ? format("%s%s%s, %s", text_at(summary, "model"), *text_at(summary, "flags") ? " " : "",
                            text_at(summary, "flags"), bytes_text((double)entry->size))
                   : NULL;
}

static const char *summary_of(const Lookup *lookup, Compilation compiled)
{
    CodeStatistics code = compiled.code;
    json_t *summary = owned_json(json_object());
    add_members(summary, "{s:s, s:s, s:O, s:[s, s?, s, i, i, I, I, I, I, I]}", "model",
                valid_utf8(basename(lookup->model)), "flags", valid_utf8(lookup->options->record), "passes",
                compiled.passes, "code", code.cpu, code.architectures, code.atlas, code.launches,
                code.distinct_kernels, (json_int_t)code.weight_bytes, (json_int_t)code.stored_weight_bytes,
                (json_int_t)code.flops, (json_int_t)code.workspace_bytes, (json_int_t)code.live_bytes);
    return compact_json(summary);
}

static Compilation compilation_from(const json_t *summary)
{
    const json_t *list = json_object_get(summary, "code");
    CodeStatistics code = {0};
    const char **const texts[] = {&code.cpu, &code.architectures, &code.atlas};
    int *const counts[] = {&code.launches, &code.distinct_kernels};
    int64_t *const sizes[] = {&code.weight_bytes, &code.stored_weight_bytes, &code.flops,
                              &code.workspace_bytes, &code.live_bytes};
    size_t next = 0;
    for (int i = 0; i < LENGTH(texts); i++)
        *texts[i] = json_string_value(json_array_get(list, next++));
    for (int i = 0; i < LENGTH(counts); i++)
        *counts[i] = (int)json_integer_value(json_array_get(list, next++));
    for (int i = 0; i < LENGTH(sizes); i++)
        *sizes[i] = json_integer_value(json_array_get(list, next++));
    return (Compilation){code, .passes = json_object_get(summary, "passes"), .is_cached = true};
}

/* Returns the summary, or NULL if the artifact is yet to be written. */
static const json_t *reuse(const Lookup *lookup, const char *output)
{
    Blob *entry = cache_read(CACHE_BUILD, lookup->key.low64);
    if (!entry)
        return NULL;
    Seal seal = {0};
    const json_t *summary = open_entry(entry, &seal);
    bool fits = summary && XXH128_isEqual(seal.key, lookup->key);
    if (fits) {
        write_file(output, entry->data, seal.artifact_bytes);
        cache_touch(CACHE_BUILD, lookup->key.low64);
    }
    blob_release(entry);
    return fits ? summary : NULL;
}

static void store(const Lookup *lookup, const char *path, Compilation compiled)
{
    nnc_model *built = open_description(path);
    bool is_unchanged = strcmp(build_property(built, "source_hash"), lookup->source) == 0;
    clean_up_now(built);
    const char *text = summary_of(lookup, compiled);
    Blob *artifact = blob_map(path), summary = {(void *)text, strlen(text)};
    int64_t room = cache_limit() - (int64_t)(artifact->size + summary.size + sizeof(Seal));
    if (is_unchanged && room >= 0) {
        Seal seal = {lookup->key, artifact->size, checksum_of(*artifact, summary)};
        const Blob parts[] = {*artifact, summary, {&seal, sizeof seal}};
        cache_trim(CACHE_BUILD, room);
        cache_write(CACHE_BUILD, lookup->key.low64, parts, LENGTH(parts));
    }
    blob_release(artifact);
    cache_trim(CACHE_BUILD, cache_limit()); /* others may have been writing too */
}

static void find_key(void *argument)
{
    Lookup *lookup = argument;
    cache_folder();
    memcpy(lookup->source, onnx_source_hash(lookup->model), sizeof lookup->source);
    lookup->key = build_key(lookup->source, lookup->options);
}

static bool is_cacheable(const CompileOptions *options)
{
    bool measures = options->pipeline.level >= 3 || (is_lossy(options) && options->reports);
    bool has_side_effects =
        options->pipeline.print_after.count || options->save_calibration || getenv("NNC_VERIFY");
    return options->emit == EMIT_SO && !options->no_cache && !measures && !has_side_effects &&
           cache_limit() > 0;
}

Compilation compile_or_reuse(const char *model, const char *output, const CompileOptions *options)
{
    Lookup lookup = {model, options};
    /* What keeps a key from being found is either no error, or one that the compile will word. */
    if (!is_cacheable(options) || attempt_apart(find_key, &lookup))
        return compile_model(model, output, options);
    const json_t *summary = reuse(&lookup, output);
    if (summary)
        return compilation_from(summary);
    CompileOptions logged = *options;
    logged.logs_passes = true;
    const char *draft = temporary_file(output);
    Compilation compiled = compile_model(model, draft, &logged);
    store(&lookup, draft, compiled);
    replace_file(draft, output);
    return compiled;
}
