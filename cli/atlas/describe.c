/* An atlas's sites and buffers, as the entries of a result. */
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/report.h"

enum { MOST_TYPES = 4 };

static const char *type_at(const json_t *site, size_t position)
{
    const char *text = json_string_value(json_array_get(json_object_get(site, "types"), position));
    return text ? printable(text) : "";
}

/* The node that a fused kernel is named after: the first product, else the first that reduces, else the first
 * that does more than move data. */
static size_t leading_node(const json_t *site)
{
    static const char *const ranks[] = {"Conv MatMul Gemm Attention Einsum LSTM GRU RNN",
                                        "Norm Softmax Pool Reduce"};
    static const char views[] =
        " Reshape Transpose Squeeze Unsqueeze Flatten Identity Expand Slice Cast Constant ";
    size_t count = count_at(site, "types");
    for (int rank = 0; rank < LENGTH(ranks); rank++)
        for (size_t i = 0; i < count; i++)
            for (char *words = format("%s", ranks[rank]), *word; (word = strsep(&words, " "));)
                if (strstr(type_at(site, i), word))
                    return i;
    for (size_t i = 0; i < count; i++)
        if (!strstr(views, format(" %s ", type_at(site, i))))
            return i;
    return 0;
}

void describe_site(json_t *entry, const Atlas *atlas, int site)
{
    const json_t *own = atlas_site(atlas, site);
    add_members(entry, "{s:i, s:O?, s:[], s:[], s:O?, s:O?}", "site", site, "name",
                json_object_get(own, "kernel"), "nodes", "types", "sources", json_object_get(own, "sources"),
                "units", json_object_get(own, "units"));
    json_t *names = json_object_get(entry, "nodes"), *types = json_object_get(entry, "types");
    EACH_ENTRY (number, own, "nodes") {
        const json_t *node = json_array_get(atlas->nodes, (size_t)json_integer_value(number));
        json_array_append(names, json_array_get(node, 0));
        json_array_append(types, json_array_get(node, 1));
    }
    size_t lead = leading_node(entry);
    add_members(entry, "{s:O?, s:O?}", "node", json_array_get(names, lead), "type",
                json_array_get(types, lead));
}

const char *nodes_text(const json_t *site)
{
    size_t count = count_at(site, "types"), lead = leading_node(site);
    if (!count)
        return "(a copy)";
    Text text = {0};
    text_print(&text, "%s (%s", text_at(site, "node"), text_at(site, "type"));
    for (size_t i = 0; count <= MOST_TYPES && i < count; i++)
        if (i != lead)
            text_print(&text, " + %s", type_at(site, i));
    if (count > MOST_TYPES)
        text_print(&text, " + %zu more", count - 1);
    return format("%s)", text_string(&text));
}

void describe_program(json_t *result, Atlas *atlas)
{
    bind_frame(atlas, NULL);
    add_members(result, "{s:[], s:[]}", "graph", "plan");
    for (int site = 0; site < atlas->site_count; site++) {
        const json_t *own = atlas_site(atlas, site);
        json_t *entry = add_entry(result, "graph");
        describe_site(entry, atlas, site);
        add_members(entry, "{s:I, s:I, s:b}", "flops", (json_int_t)formula_at(atlas, own, "flops"), "bytes",
                    (json_int_t)formula_at(atlas, own, "bytes"), "runs", formula_at(atlas, own, "runs") != 0);
    }
    for (size_t i = 0; i < json_array_size(atlas->buffers); i++) {
        const json_t *buffer = json_array_get(atlas->buffers, i);
        add_members(add_entry(result, "plan"), "{s:O, s:O, s:O?, s:I}", "first",
                    json_object_get(buffer, "first"), "last", json_object_get(buffer, "last"), "offset",
                    json_object_get(buffer, "likely_offset"), "bytes",
                    (json_int_t)formula_at(atlas, buffer, "bytes"));
    }
}
