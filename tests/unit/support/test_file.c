/* Writing files safely, and reading them back as blobs. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/blob.h"
#include "support/file.h"
#include "support/text.h"
#include "tests/unit/unit.h"

static int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        fail("cannot list %s", folder);
    int count = -2;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static bool holds(const Blob *blob, const char *text)
{
    return blob->size == strlen(text) && memcmp(blob->data, text, blob->size) == 0;
}

static void write_new(void *path)
{
    write_file(path, "new", 3);
}

static void map(void *path)
{
    blob_map(path);
}

TEST(a_reader_keeps_the_file_that_was_replaced)
{
    char *folder = new_folder(), *path = format("%s/out", folder);
    write_file(path, "earlier", 7);
    const Blob *earlier = blob_map(path);
    write_new(path);
    CU_ASSERT(holds(earlier, "earlier"));
    CU_ASSERT(holds(blob_map(path), "new"));
    write_file(path, NULL, 0);
    CU_ASSERT(holds(blob_map(path), ""));
    CU_ASSERT_EQUAL(count_entries(folder), 1);
}

TEST(a_link_is_written_through)
{
    char *folder = new_folder(), *target = format("%s/target", folder), *link = format("%s/link", folder);
    write_file(target, "earlier", 7);
    CU_ASSERT_EQUAL(symlink("target", link), 0);
    write_new(link);
    CU_ASSERT(holds(blob_map(target), "new"));
}

TEST(a_pipe_is_written_to_but_not_mapped)
{
    char *path = format("%s/pipe", new_folder()), received[8] = {0};
    int reader = mkfifo(path, 0600) == 0 ? open(path, O_RDONLY | O_NONBLOCK) : -1;
    if (reader < 0)
        fail("cannot make a pipe");
    write_new(path);
    CU_ASSERT_EQUAL(read(reader, received, sizeof received - 1), 3);
    CU_ASSERT_STRING_EQUAL(received, "new");
    close(reader);
    CU_ASSERT_STRING_EQUAL(attempt(map, path), format("cannot read %s: it is not a regular file", path));
}

TEST(failures_name_the_path_and_the_reason)
{
    char *folder = new_folder(), *lost = format("%s/no/file", folder);
    CU_ASSERT_STRING_EQUAL(attempt(map, folder), format("cannot read %s: it is a folder", folder));
    CU_ASSERT_STRING_EQUAL(attempt(map, lost), format("cannot read %s: No such file or directory", lost));
    CU_ASSERT_STRING_EQUAL(attempt(write_new, folder), format("cannot write %s: Is a directory", folder));
    CU_ASSERT_STRING_EQUAL(attempt(write_new, lost),
                           format("cannot write %s: No such file or directory", lost));
}

static void start_and_fail(void *path)
{
    temporary_file(path);
    fail("stopped");
}

static void *failing_session(void *path)
{
    free(session_run(start_and_fail, path));
    return NULL;
}

TEST(a_failure_leaves_only_the_earlier_file)
{
    char *folder = new_folder(), *path = format("%s/out", folder);
    write_file(path, "earlier", 7);
    pthread_t thread;
    CU_ASSERT(pthread_create(&thread, NULL, failing_session, path) == 0 && pthread_join(thread, NULL) == 0);
    CU_ASSERT(holds(blob_map(path), "earlier"));
    CU_ASSERT_EQUAL(count_entries(folder), 1);
}

/* Temporary files then have names. */
static void use_up_descriptors(void)
{
    for (int i = 0; i < 256; i++)
        CU_ASSERT(dup(STDERR_FILENO) >= 0);
}

TEST(a_signal_leaves_no_temporary_file)
{
    char *folder = new_folder();
    pid_t child = fork();
    if (child == 0) {
        use_up_descriptors();
        temporary_file(format("%s/out", folder));
        if (count_entries(folder) == 1)
            raise(SIGTERM);
        _exit(0);
    }
    int status = 0;
    CU_ASSERT_EQUAL(waitpid(child, &status, 0), child);
    CU_ASSERT(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    CU_ASSERT_EQUAL(count_entries(folder), 0);
}

TEST(temporary_files_replace_each_other_with_or_without_names)
{
    char *folder = new_folder(), *path = format("%s/out", folder);
    const char *nameless = temporary_file(path);
    write_file(nameless, "first", 5);
    CU_ASSERT(holds(blob_map(nameless), "first"));
    use_up_descriptors();
    const char *named = temporary_file(path);
    write_file(named, "second", 6);
    replace_file(named, nameless);
    replace_file(nameless, path);
    CU_ASSERT(holds(blob_map(path), "second"));
    CU_ASSERT_EQUAL(count_entries(folder), 1);
}
