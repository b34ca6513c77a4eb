/* Runs lld with a script that gives the layout which the runtime maps. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/artifact/parts.h"
#include "support/file.h"

/* Code and its constants share a section, which the checksum covers. The weights are last, so that however
 * large they are, nothing has to reach across them. The runtime neither relocates nor maps writable data. */
static const char script[] =
    "PHDRS {\n"
    "  code PT_LOAD FILEHDR PHDRS FLAGS(5);\n"
    "  writable PT_LOAD FLAGS(6);\n"
    "  weights PT_LOAD FLAGS(4);\n"
    "  dynamic PT_DYNAMIC FLAGS(6);\n"
    "  note PT_NOTE FLAGS(4);\n"
    "  stack PT_GNU_STACK FLAGS(6);\n"
    "}\n"
    "SECTIONS {\n"
    "  . = SIZEOF_HEADERS;\n"
    "  " NOTE_SECTION " : { *(" NOTE_SECTION ") } :code :note\n"
    "  .dynsym : { *(.dynsym) } :code\n"
    "  .gnu.hash : { *(.gnu.hash) }\n"
    "  .dynstr : { *(.dynstr) }\n"
    "  .rela.dyn : { *(.rela.dyn) *(.rela.plt) }\n"
    "  .text : {\n"
    "    HIDDEN(" CODE_SYMBOL " = .);\n"
    "    *(.text .text.*) *(.rodata .rodata.*)\n"
    "    HIDDEN(" CODE_END_SYMBOL " = .);\n"
    "  }\n"
    "  .dynamic ALIGN(CONSTANT(MAXPAGESIZE)) : { *(.dynamic) } :writable :dynamic\n"
    "  .data : { *(.data .data.* .bss .bss.* COMMON) } :writable\n"
    "  " WEIGHTS_SECTION " ALIGN(CONSTANT(MAXPAGESIZE)) : {\n"
    "    HIDDEN(" WEIGHTS_SYMBOL " = .);\n"
    "    *(" WEIGHTS_SECTION ")\n"
    "  } :weights\n"
    "  /DISCARD/ : { *(.comment .eh_frame .note.*) }\n"
    "}\n"
    "ASSERT(SIZEOF(.data) + SIZEOF(.rela.dyn) == 0, \"the code has writable data or absolute addresses\")\n";

/* A wheel or a bundle has its own linker, in the lib/ beside the program. */
static void add_bundled_linker(Strings *names)
{
    char program[PATH_MAX] = {0};
    const char *slash =
        readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? strrchr(program, '/') : NULL;
    const char *linker = slash ? format("%.*s/lib/ld.lld", (int)(slash - program), program) : NULL;
    if (linker && access(linker, X_OK) == 0)
        PUSH(*names, linker);
}

/* In order of preference. */
static Strings linkers(void)
{
    Strings names = {0};
    const char *chosen = getenv("NNC_LLD");
    if (chosen && *chosen) {
        PUSH(names, chosen);
        return names;
    }
    add_bundled_linker(&names);
#ifdef NNC_LLD_PATH
    PUSH(names, NNC_LLD_PATH);
#endif
    PUSH(names, "ld.lld-19");
    PUSH(names, "ld.lld");
    return names;
}

/* Returns 0, or the number of the error. */
static int spawn(const char **arguments, const char *output, const char *log, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output, O_WRONLY, 0);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY, 0);
    if (!error)
        error = posix_spawnp(child, arguments[0], &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Fills in the program's name. */
static pid_t start_linker(const char **arguments, const char *output, const char *log)
{
    Strings names = linkers();
    int error = ENOENT;
    pid_t child = 0;
    for (int i = 0; i < names.count && error == ENOENT; i++) {
        arguments[0] = names.at[i];
        error = spawn(arguments, output, log, &child);
    }
    if (error)
        fail("cannot run the linker %s: %s. Install lld, or set NNC_LLD to the path of ld.lld",
             printable(arguments[0]), strerror(error));
    return child;
}

static const char *read_log(const char *log)
{
    const Blob *blob = blob_map(log);
    const char *text = blob->data;
    int size = blob->size < 2000 ? (int)blob->size : 2000;
    while (size > 0 && text[size - 1] == '\n')
        size--;
    return size ? format(":\n%.*s", size, text) : "";
}

static void await_linker(pid_t child, const char *name, const char *log)
{
    int status = wait_for_writer(child);
    if (WIFSIGNALED(status))
        fail("the linker %s was stopped (%s)%s", printable(name), strsignal(WTERMSIG(status)), read_log(log));
    if (WEXITSTATUS(status) != 0)
        fail("the linker %s failed%s", printable(name), read_log(log));
}

/* Keeps a relative path from being taken for an option. */
static const char *as_argument(const char *path)
{
    return *path == '/' ? path : format("./%s", path);
}

void link_artifact(Strings objects, const char *output)
{
    static const char *const options[] = {"-shared",         "-zdefs",          "-ztext",
                                          "-znorelro",       "--build-id=none", "--hash-style=gnu",
                                          "--discard-locals"};
    const char *script_path = temporary_file(NULL), *log = temporary_file(NULL);
    write_file(script_path, script, strlen(script));

    Strings arguments = {0};
    PUSH(arguments, NULL);
    for (int i = 0; i < LENGTH(options); i++)
        PUSH(arguments, options[i]);
    PUSH(arguments, format("--script=%s", script_path));
    PUSH(arguments, "--output=-"); /* given a path, it would write another file and rename that */
    EACH (object, objects)
        PUSH(arguments, as_argument(object));
    PUSH(arguments, NULL);

    pid_t child = start_linker(arguments.at, output, log);
    await_linker(child, arguments.at[0], log);
    discard_temporary(script_path);
    discard_temporary(log);
}
