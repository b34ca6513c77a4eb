#include "cli/cache/key.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "codegen/cuda/nvrtc.h"
#include "codegen/llvm/llvm.h"
#include "support/file.h"
#include "support/text.h"

/* Samples lie in a folder of test_data_set folders at the deepest. */
enum { DEEPEST = 2 };

static void add_line(Text *facts, const char *line)
{
    text_append(facts, line, strlen(line) + 1);
}

static void add_contents(Text *facts, const char *path)
{
    Blob *file = blob_map(path);
    XXH128_hash_t hash = XXH3_128bits(file->data, file->size);
    blob_release(file);
    text_append(facts, &hash, sizeof hash);
}

/* Where it lies makes no difference, but the names in a folder set the order of its samples. */
static void add_tree(Text *facts, const char *path, int depth)
{
    if (!is_folder(path)) {
        add_contents(facts, path);
        return;
    }
    Strings names = depth < DEEPEST ? folder_entries(path) : (Strings){0};
    EACH (name, names) {
        add_line(facts, name);
        add_tree(facts, format("%s/%s", path, name), depth + 1);
    }
    add_line(facts, "");
}

static const char *after_sign(const char *text)
{
    const char *sign = strpbrk(text, "=@");
    return sign ? sign + 1 : NULL;
}

/* Only the model tells where NAME=FILE or NAME=@FILE splits, so every reading counts. */
static void add_files(Text *facts, Strings arguments)
{
    EACH (argument, arguments) {
        for (const char *path = argument; path; path = after_sign(path)) {
            if (access(path, F_OK) != 0)
                continue;
            add_line(facts, format("%.*s", (int)(path - argument), argument));
            add_tree(facts, path, 0);
        }
        add_line(facts, "");
    }
}

static void add_target(Text *facts, const CompileOptions *options)
{
    Fleet fleet = fleet_of(options);
    EACH (cpu, fleet)
        add_line(facts, format("%s %s %" PRIx64, cpu.triple, cpu.name, cpu.features));
    if (options->cuda) {
        CodegenOptions codegen = codegen_options(options);
        CudaTarget target = cuda_target(&codegen);
        add_line(facts, format("%s %d", architecture_names(&target), nvrtc_version()));
    }
}

XXH128_hash_t build_key(const char *source, const CompileOptions *options)
{
    Text facts = {0};
    add_line(&facts, source);
    add_line(&facts, options->record);
    add_files(&facts, options->import.constants);
    add_files(&facts, options->calibrate);
    add_files(&facts, options->validate);
    if (options->load_calibration)
        add_contents(&facts, options->load_calibration);
    add_target(&facts, options);
    add_contents(&facts, "/proc/self/exe"); /* which tells builds of one version apart */
    add_line(&facts, llvm_version());
    return XXH3_128bits(facts.bytes, facts.size);
}
