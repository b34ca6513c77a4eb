/* Compiles kernels with g++, which every GPU host has, and which starts in half of Clang's time. The
 * sanitizers supply only their instrumentation: host_hardware.cuh points its calls at the stand-in. */
#include "tests/cuda/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef NNC_ADDRESS_SANITIZER
/* This also guards a thread's own arrays against stray pointers, and is several times slower for it. */
#define ACCESS_FLAGS                                                                                         \
    "-fsanitize=kernel-address", "-fsanitize-recover=kernel-address", "-fasan-shadow-offset=0x7fff8000",     \
        "--param=asan-stack=1", "--param=asan-globals=0",                                                    \
        "--param=asan-instrumentation-with-call-threshold=0"
#else
#define ACCESS_FLAGS "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"
#endif

/* clang-format off */
static const char *const flags[] = {
    "g++", "-std=c++17", "-g1", "-w", "-pipe", "-shared", "-fPIC", "-fno-plt", "-nostdlib", "-nostdinc",
    /* A vector stays one access, and the checks on the counters of short loops fold away. Products then run
     * three times as fast as at plain -O1, which compiles no sooner. */
    "-O1", "-fno-tree-sra", "-ftree-vrp", "-fpeel-loops",
    "-fvisibility=hidden", "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fno-stack-protector",
    "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing",
    "-fsanitize=alignment,bounds-strict,float-cast-overflow,integer-divide-by-zero,return,shift",
    "-fsanitize=signed-integer-overflow,unreachable", "-fno-sanitize-recover=all", ACCESS_FLAGS,
};
/* clang-format on */
enum { FLAGS = sizeof flags / sizeof *flags };

static const char *processor_flag(void)
{
    return __builtin_cpu_supports("fma") ? "-mfma" : "-mno-fma";
}

static uint64_t hash_header(const char *name, uint64_t hash)
{
    Path path = path_beside_library(name);
    FILE *file = fopen(path.text, "rb");
    char piece[4096] = {0};
    while (file && !feof(file) && !ferror(file))
        hash = hash_bytes(piece, fread(piece, 1, sizeof piece, file), hash);
    if (file)
        fclose(file);
    return hash;
}

/* Of all that decides what the compiler makes. */
static uint64_t hash_inputs(uint64_t source)
{
    uint64_t hash = hash_header("host_hardware.cuh", hash_header("services.h", source));
    for (int i = 0; i < FLAGS; i++)
        hash = hash_bytes(flags[i], strlen(flags[i]), hash);
    return hash_bytes(processor_flag(), strlen(processor_flag()), hash);
}

/* With only PATH, since a preloaded sanitizer would slow the compiler down. */
static bool run(const char *const *command, const char *output)
{
    char *environment[2] = {0};
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "PATH=", strlen("PATH=")) == 0)
            environment[0] = *variable;
    pid_t child = 0;
    int status = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    int error = posix_spawnp(&child, command[0], &actions, NULL, (char *const *)command, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return false;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return false;
    return status == 0;
}

static bool compile(const Path *source, const Path *library)
{
    Path header = path_beside_library("host_hardware.cuh"), temporary = temporary_path();
    const char *rest[] = {processor_flag(), "-include", header.text,   "-xc++",
                          source->text,     "-o",       temporary.text};
    const char *command[FLAGS + sizeof rest / sizeof *rest + 1] = {0};
    memcpy(command, flags, sizeof flags);
    memcpy(command + FLAGS, rest, sizeof rest);
    return run(command, "/dev/null") && rename(temporary.text, library->text) == 0;
}

/* Kernels are linked with nothing, which is quicker, so they must find the stand-in's names in the
 * process. */
static void publish_services(void)
{
    static void *self;
    if (!self)
        self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

void *compile_for_host(uint64_t source)
{
    Path text = cache_path(source, "cu"), binary = cache_path(hash_inputs(source), "so");
    if (access(binary.text, R_OK) && !compile(&text, &binary)) {
        complain(CUDA_INVALID_IMAGE, "g++ is missing, or cannot compile %s", text.text);
        return NULL;
    }
    publish_services();
    void *library = dlopen(binary.text, RTLD_NOW);
    if (!library)
        complain(CUDA_INVALID_IMAGE, "%s", dlerror());
    return library;
}

Lines source_lines(const void *return_address)
{
    Lines lines = {0};
    Dl_info library = {0};
    if (!dladdr(return_address, &library))
        return lines;
    char address[32] = {0};
    snprintf(address, sizeof address, "%tx", (const char *)return_address - 1 - (char *)library.dli_fbase);
    Path answer = temporary_path();
    const char *command[] = {"addr2line", "-ise", library.dli_fname, address, NULL};
    FILE *file = run(command, answer.text) ? fopen(answer.text, "r") : NULL;
    char place[256] = {0};
    for (size_t length = 0; file && length < sizeof lines.text && fgets(place, sizeof place, file);) {
        const char *number = strstr(place, ".cu:");
        if (number)
            length +=
                (size_t)snprintf(lines.text + length, sizeof lines.text - length, "%s %ld",
                                 length ? ", from" : ", line", strtol(number + strlen(".cu:"), NULL, 10));
    }
    if (file)
        fclose(file);
    unlink(answer.text);
    return lines;
}
