/* .npz archives, through libzip and in memory, so that it creates no files of its own. */
#include <string.h>
#include <zip.h>

#include "cli/data/npy.h"

#define SUFFIX ".npy"

/* The most that deflate, which is the only compression NumPy uses, can shrink anything. */
enum { MAX_DEFLATE_RATIO = 1032 };

/* What must be given back to libzip if the session fails. */
typedef struct {
    zip_source_t *source;
    zip_t *archive;
    zip_file_t *member;
    zip_error_t error;
} Zip;

static void discard(void *argument)
{
    Zip *zip = argument;
    if (zip->member)
        zip_fclose(zip->member);
    if (zip->archive)
        zip_discard(zip->archive);
    zip_source_free(zip->source);
    zip_error_fini(&zip->error);
}

static Zip *open_zip(const void *data, size_t size, int flags)
{
    Zip *zip = NEW(Zip);
    zip_error_init(&zip->error);
    defer(discard, zip);
    zip->source = zip_source_buffer_create(data, size, 0, &zip->error);
    zip->archive = zip->source ? zip_open_from_source(zip->source, flags, &zip->error) : NULL;
    if (!zip->archive)
        fail("the .npz archive is damaged or cut short (%s)", zip_error_strerror(&zip->error));
    zip_source_keep(zip->source); /* the archive has taken our reference */
    return zip;
}

bool is_npz(const Blob *file)
{
    return file->size >= 2 && memcmp(file->data, "PK", 2) == 0;
}

static Blob *read_member(Zip *zip, const zip_stat_t *entry)
{
    Blob *contents = blob_new(entry->size);
    zip->member = zip_fopen_index(zip->archive, entry->index, 0);
    if (!zip->member)
        fail("%s", zip_strerror(zip->archive));
    /* Reading past the end is what checks the CRC. */
    char beyond;
    if (zip_fread(zip->member, contents->data, entry->size) != (zip_int64_t)entry->size ||
        zip_fread(zip->member, &beyond, 1) != 0)
        fail("it is damaged (%s)", zip_error_code_zip(zip_file_get_error(zip->member))
                                       ? zip_file_strerror(zip->member)
                                       : "wrong size");
    zip_fclose(zip->member);
    zip->member = NULL;
    return contents;
}

/* libzip does not tell where a member lies, but NumPy writes each straight after the last. Returns the member
 * whose header is at `offset`, which moves on, if that is the entry and is not compressed. Otherwise NULL. */
static Blob *member_in_place(const Blob *file, const zip_stat_t *entry, size_t *offset)
{
    enum { LENGTHS_AT = 26, HEADER_BYTES = 30 };
    const char *header = (const char *)file->data + *offset;
    size_t left = file->size - *offset;
    uint16_t lengths[2] = {0}; /* of the name, and of the extra fields */
    if (left < HEADER_BYTES || memcmp(header, "PK\3\4", 4) != 0)
        return NULL;
    memcpy(lengths, header + LENGTHS_AT, sizeof lengths);
    size_t start = HEADER_BYTES + (size_t)lengths[0] + lengths[1];
    if (start > left || entry->comp_size > left - start || lengths[0] != strlen(entry->name) ||
        memcmp(header + HEADER_BYTES, entry->name, lengths[0]) != 0)
        return NULL;
    *offset += start + entry->comp_size;
    bool stored = entry->comp_method == ZIP_CM_STORE && entry->encryption_method == ZIP_EM_NONE;
    return stored ? blob_view(header + start, entry->comp_size) : NULL;
}

static Array copy_member(Zip *zip, const zip_stat_t *entry, const char *name)
{
    Blob *contents = read_member(zip, entry);
    Array array = npy_parse(name, contents);
    blob_release(contents);
    return array;
}

/* `mapped` is the file again, or NULL to copy every array. */
static Arrays read_archive(const Blob *file, Blob *mapped)
{
    size_t offset = 0;
    Zip *zip = open_zip(file->data, file->size, ZIP_RDONLY);
    const char *outer = failure_context();
    Arrays arrays = {0};
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip->archive, 0); i++) {
        zip_stat_t entry;
        set_failure_context(outer);
        if (zip_stat_index(zip->archive, (zip_uint64_t)i, ZIP_FL_ENC_RAW, &entry) != 0)
            fail("%s", zip_strerror(zip->archive));
        set_failure_context(
            format("%s%s%s", outer ? outer : "", outer ? ", member " : "", printable(entry.name)));
        char *name = format("%s", entry.name), *suffix = strrchr(name, '.');
        if (suffix && strcmp(suffix, SUFFIX) == 0)
            *suffix = '\0';
        if (entry.size / MAX_DEFLATE_RATIO > file->size)
            fail("it is damaged (it claims %llu bytes, more than the archive can hold)",
                 (unsigned long long)entry.size);
        Blob *member = mapped ? member_in_place(file, &entry, &offset) : NULL;
        Array array = member ? npy_map(name, member) : copy_member(zip, &entry, name);
        array.storage = array.storage == member ? mapped : array.storage;
        PUSH(arrays, array);
    }
    set_failure_context(outer);
    clean_up_now(zip);
    return arrays;
}

Arrays npz_parse(const Blob *file)
{
    return read_archive(file, NULL);
}

Arrays npz_map(Blob *file)
{
    return read_archive(file, file);
}

static void add_member(zip_t *archive, const Array *array)
{
    const char *name = format("%s" SUFFIX, array->name);
    Blob *contents = npy_encode(array);
    zip_source_t *source = zip_source_buffer(archive, contents->data, contents->size, 0);
    /* A model may list one output twice. */
    zip_int64_t index = source ? zip_file_add(archive, name, source, ZIP_FL_OVERWRITE) : -1;
    if (index < 0)
        zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) != 0)
        fail("cannot save '%s': %s", printable(array->name), zip_strerror(archive));
}

Blob *npz_encode(Arrays arrays)
{
    Zip *zip = open_zip(NULL, 0, ZIP_TRUNCATE);
    EACH (array, arrays)
        add_member(zip->archive, &array);
    if (zip_close(zip->archive) != 0)
        fail("cannot make an .npz archive: %s", zip_strerror(zip->archive));
    zip->archive = NULL;
    zip_stat_t whole;
    Blob *file = zip_source_stat(zip->source, &whole) == 0 ? blob_new(whole.size) : NULL;
    if (!file || zip_source_open(zip->source) != 0 ||
        zip_source_read(zip->source, file->data, file->size) != (zip_int64_t)file->size)
        fail("cannot make an .npz archive: %s", zip_error_strerror(zip_source_error(zip->source)));
    return file;
}
