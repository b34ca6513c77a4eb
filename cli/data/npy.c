/* An .npy file is a magic string, a version, the length of a header, the header, and the elements. The header
 * is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
#include "cli/data/npy.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION_END = MAGIC_BYTES + 2, HEADER_ALIGNMENT = 64 };

static const struct {
    const char *code;
    DType dtype;
} types[] = {
    {"b1", BOOL}, {"i1", I8},  {"u1", U8},  {"i2", I16}, {"u2", U16}, {"i4", I32},
    {"u4", U32},  {"i8", I64}, {"u8", U64}, {"f2", F16}, {"f4", F32}, {"f8", F64},
};

typedef struct {
    Array layout;
    bool big_endian, fortran_order;
    const uint8_t *elements;
} Header;

bool is_npy(const Blob *file)
{
    return file->size >= MAGIC_BYTES && memcmp(file->data, MAGIC, MAGIC_BYTES) == 0;
}

static _Noreturn void bad_header(void)
{
    fail("the .npy header is damaged");
}

static bool accept(const char **at, const char *token)
{
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, token, strlen(token)) == 0;
    *at += found ? strlen(token) : 0;
    return found;
}

static void expect(const char **at, const char *token)
{
    if (!accept(at, token))
        bad_header();
}

static const char *parse_string(const char **at)
{
    if (!accept(at, "'"))
        expect(at, "\"");
    const char *start = *at, *end = strchr(start, start[-1]);
    if (!end)
        bad_header();
    *at = end + 1;
    return format("%.*s", (int)(end - start), start);
}

static void parse_type(const char **at, Header *header)
{
    if (accept(at, "["))
        fail("it holds records, not numbers");
    const char *description = parse_string(at);
    const char *code = description + (*description && strchr("<>|=", *description));
    header->big_endian = *description == '>';
    for (int i = 0; i < LENGTH(types); i++)
        if (strcmp(code, types[i].code) == 0)
            header->layout.dtype = types[i].dtype;
    /* How NumPy saves the types of ml_dtypes. */
    if (strcmp(code, "V1") == 0 || strcmp(code, "V2") == 0 || strcmp(code, "f1") == 0)
        header->layout.raw_bytes = code[1] - '0';
    else if (header->layout.dtype == NO_TYPE)
        fail("its type is '%s', but only real numbers and bool can be read", printable(description));
}

static void parse_shape(const char **at, Array *layout)
{
    expect(at, "(");
    for (layout->rank = 0; !accept(at, ")"); accept(at, ",")) {
        if (layout->rank == NNC_MAX_RANK)
            fail("its rank is above the limit of %d", NNC_MAX_RANK);
        char *end;
        errno = 0;
        layout->shape[layout->rank++] = strtoll(*at, &end, 10);
        if (errno || !isdigit((unsigned char)**at))
            bad_header();
        *at = end + (*end == 'L'); /* Python 2 */
    }
}

static Header parse_header(const char *name, const char *at)
{
    Header header = {.layout = {.name = name, .rank = -1}};
    expect(&at, "{");
    for (; !accept(&at, "}"); accept(&at, ",")) {
        const char *key = parse_string(&at);
        expect(&at, ":");
        if (strcmp(key, "descr") == 0)
            parse_type(&at, &header);
        else if (strcmp(key, "shape") == 0)
            parse_shape(&at, &header.layout);
        else if (strcmp(key, "fortran_order") != 0)
            bad_header();
        else if (accept(&at, "True"))
            header.fortran_order = true;
        else
            expect(&at, "False");
    }
    if (header.layout.rank < 0 || element_bytes(&header.layout) == 0)
        bad_header();
    return header;
}

/* Where the element at a row-major position is when the first axis runs fastest. */
static int64_t column_major(const Array *array, int64_t position)
{
    int64_t found = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        found = found * array->shape[axis] + position % array->shape[axis];
        position /= array->shape[axis];
    }
    return found;
}

static void count_elements(Array *layout, size_t available)
{
    double count = 1; /* cannot overflow, and is exact for any size that a file has */
    for (int axis = 0; axis < layout->rank; axis++)
        count *= (double)layout->shape[axis];
    double needed = count * element_bytes(layout);
    if (needed > (double)available)
        fail("it is cut short: its shape needs %.0f bytes of data, and it has %zu", needed, available);
    layout->count = (int64_t)count;
}

static bool is_plain(const Header *header)
{
    return !header->big_endian && !header->fortran_order;
}

static Array read_elements(const Header *header)
{
    int size = element_bytes(&header->layout);
    const uint8_t *from = header->elements;
    Array array = array_allocate(header->layout);
    uint8_t *to = array.data;
    if (is_plain(header)) {
        memcpy(to, from, (size_t)(array.count * size));
        return array;
    }
    for (int64_t i = 0; i < array.count; i++) {
        const uint8_t *element = from + (header->fortran_order ? column_major(&array, i) : i) * size;
        for (int byte = 0; byte < size; byte++)
            *to++ = element[header->big_endian ? size - 1 - byte : byte];
    }
    return array;
}

static Header read_header(const char *name, const Blob *file)
{
    const uint8_t *bytes = file->data;
    if (!is_npy(file))
        fail("it is not an .npy file");
    uint32_t length = 0;
    if (file->size < VERSION_END + sizeof length)
        fail("it is cut short");
    int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        fail("it is in version %d of the .npy format, and only 1 to 3 can be read", version);
    size_t start = VERSION_END + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    memcpy(&length, bytes + VERSION_END, start - VERSION_END);
    if (length > file->size - start)
        fail("it is cut short");
    Header header = parse_header(name, memcpy(allocate((size_t)length + 1, 1), bytes + start, length));
    header.elements = bytes + start + length;
    count_elements(&header.layout, file->size - start - length);
    return header;
}

Array npy_parse(const char *name, const Blob *file)
{
    Header header = read_header(name, file);
    return read_elements(&header);
}

Array npy_map(const char *name, Blob *file)
{
    Header header = read_header(name, file);
    if (!is_plain(&header) || !header.layout.count)
        return read_elements(&header);
    header.layout.data = (void *)header.elements;
    header.layout.storage = file;
    return header.layout;
}

static const char *type_code(const Array *array)
{
    for (int i = 0; i < LENGTH(types); i++)
        if (types[i].dtype == array->dtype)
            return types[i].code;
    return format("V%d", element_bytes(array));
}

Blob *npy_encode(const Array *array)
{
    Text header = {0};
    text_append(&header, MAGIC "\x01\0\0\0", VERSION_END + sizeof(uint16_t));
    text_print(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (", type_code(array));
    for (int axis = 0; axis < array->rank; axis++)
        text_print(&header, "%lld, ", (long long)array->shape[axis]);
    text_print(&header, ")}");
    text_print(&header, "%*s", HEADER_ALIGNMENT - (int)(header.size % HEADER_ALIGNMENT), "\n");
    uint16_t length = (uint16_t)(header.size - VERSION_END - sizeof length);
    memcpy(header.bytes + VERSION_END, &length, sizeof length);

    size_t bytes = (size_t)(array->count * element_bytes(array));
    Blob *file = blob_new(header.size + bytes);
    memcpy(mempcpy(file->data, header.bytes, header.size), array->data, bytes);
    return file;
}
