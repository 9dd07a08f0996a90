#include "daemon/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/record.h"
#include "daemon/kept.h"
#include "daemon/log/notice.h"
#include "spec/load.h"

enum {
    FORMAT = 1,
    /* It is written anew at twice its first size and this much more, so the cost stays linear. */
    SLACK_BYTES = 32 << 10,
    KEPT_BUFFER_BYTES = 8 << 10,
    RETRY_MS = 1000,
};

static const struct {
    const char *key;
    size_t offset;
} paths[] = {
    {"config", offsetof(struct settings, config)},
    {"given_config", offsetof(struct settings, given_config)},
    {"socket", offsetof(struct settings, socket)},
    {"runtime_directory", offsetof(struct settings, runtime_directory)},
    {"lock_file", offsetof(struct settings, lock_file)},
    {"log", offsetof(struct settings, log)},
    {"state_dir", offsetof(struct settings, state_dir)},
};

static char **path_in(const struct settings *settings, size_t index)
{
    return (char **)((char *)settings + paths[index].offset);
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        free(*path_in(settings, i));
}

int journal_create(struct journal *journal, const struct settings *settings)
{
    *journal = (struct journal){.settings = settings, .files = {-1, -1}};
    for (int i = 0; i < 2; i++) {
        if ((journal->files[i] = memfd_create("coppice-journal", MFD_CLOEXEC)) < 0)
            return -errno;
        kept_hold(journal->files[i], 0, "journal %d", i);
    }
    return 0;
}

void journal_close(struct journal *journal)
{
    fd_close(&journal->files[0]);
    fd_close(&journal->files[1]);
    buf_free(&journal->records);
    buf_free(&journal->out);
}

/* ---- Writing ---- */

static void empty(struct buf *buf)
{
    buf_clear(buf);
    if (buf->capacity > KEPT_BUFFER_BYTES)
        buf_free(buf);
}

static void wrap(struct journal *journal, const char *kind, uint64_t now, struct bytes records)
{
    record_begin(&journal->out, kind);
    record_put_number(&journal->out, "at", now);
    record_put_bytes(&journal->out, "records", records);
    record_end(&journal->out);
}

/* A successor must not act on a journal that is out of date, so it gets none. */
static void give_up(struct journal *journal, uint64_t now, int error)
{
    if (!journal->retry_at)
        notice("warning: cannot save the tree's state (%s), so for now the workers would not "
               "outlive the supervisor",
               strerror(error));
    journal->retry_at = now + RETRY_MS;
    (void)!ftruncate(journal->files[0], 0);
    (void)!ftruncate(journal->files[1], 0);
}

static int write_out(struct journal *journal, uint64_t now)
{
    struct buf *out = &journal->out;
    int file = journal->files[journal->generation % 2];
    ssize_t size = 0;
    while (out->length && (size = pwrite(file, out->data, out->length, (off_t)journal->size)) > 0) {
        journal->size += (size_t)size;
        buf_consume(out, (size_t)size);
    }
    int error = size < 0 ? errno : 0;
    empty(&journal->records);
    empty(out);
    if (error)
        give_up(journal, now, error);
    return -error;
}

static void put_whole(struct journal *journal, struct tree *tree)
{
    struct buf *out = &journal->out;
    const struct settings *settings = journal->settings;
    record_begin(out, "coppice");
    record_put_number(out, "format", FORMAT);
    record_put_number(out, "generation", ++journal->generation);
    record_put_number(out, "identity", settings->identity);
    record_put_number(out, "began_ms", settings->began_ms);
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        record_put_text(out, paths[i].key, *path_in(settings, i));
    record_end(out);
    const spec_list *specs = tree_save_all(tree, &journal->records);
    VEC_EACH (spec, specs) {
        record_begin(out, "config");
        record_put_bytes(out, "transcript", spec_transcript(*spec));
        record_end(out);
    }
}

static int write_whole(struct journal *journal, uint64_t now, struct bytes parting)
{
    wrap(journal, "step", now, bytes_in(&journal->records));
    if (parting.size)
        wrap(journal, "parting", now, parting);
    journal->size = 0;
    journal->whole_size = journal->out.length;
    (void)!ftruncate(journal->files[journal->generation % 2], 0);
    int error = write_out(journal, now);
    if (!error) {
        journal->retry_at = 0;
        (void)!ftruncate(journal->files[(journal->generation + 1) % 2], 0);
    }
    return error;
}

int journal_rewrite(struct journal *journal, struct tree *tree, uint64_t now, struct bytes parting)
{
    put_whole(journal, tree);
    tree_save_done(tree, &journal->records);
    return write_whole(journal, now, parting);
}

static void append_records(struct journal *journal, uint64_t now)
{
    if (!journal->records.length)
        return;
    wrap(journal, "step", now, bytes_in(&journal->records));
    write_out(journal, now);
}

void journal_note_step(struct journal *journal, struct tree *tree, uint64_t now)
{
    if (now < journal->retry_at)
        return;
    if (journal->retry_at || journal->size > 2 * journal->whole_size + SLACK_BYTES ||
        !tree_save_step(tree, &journal->records)) {
        put_whole(journal, tree);
        write_whole(journal, now, (struct bytes){0});
    } else {
        append_records(journal, now);
    }
}

void journal_note_done(struct journal *journal, struct tree *tree, uint64_t now)
{
    if (journal->retry_at)
        return;
    tree_save_done(tree, &journal->records);
    append_records(journal, now);
}

/* ---- Reading ---- */

static struct bytes map_file(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !status.st_size)
        return (struct bytes){0};
    size_t size = (size_t)status.st_size;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
    /* Out of memory: the next supervisor may have better luck. */
    if (data == MAP_FAILED)
        abort();
    return (struct bytes){data, size};
}

/* 0 unless it got as far as the whole tree. */
static uint64_t generation_of(struct bytes file)
{
    struct record head, step;
    bool is_whole = record_next(&file, &head) && record_find(&file, "step", &step);
    return is_whole ? record_number(&head, "generation") : 0;
}

static bool load_config(const struct record *record, spec_list *specs, struct buf *error)
{
    struct diagnostics diagnostics = {0};
    struct spec *spec = spec_load_again(record_bytes(record, "transcript"), environ, &diagnostics);
    if (spec) {
        VEC_PUSH(specs, spec);
    } else {
        buf_puts(error, "version " COPPICE_VERSION " refuses the config that is in force");
        VEC_EACH (fault, &diagnostics.list) {
            if (fault->severity == SEVERITY_ERROR) {
                buf_printf(error, ": %s:%u: %s", fault->file, fault->line, fault->text);
                break;
            }
        }
    }
    diagnostics_free(&diagnostics);
    return spec;
}

static bool read_tree(struct bytes rest, struct legacy *legacy, struct buf *error)
{
    spec_list specs = {0};
    struct buf steps = {0};
    bool is_good = true;
    for (struct record record; is_good && record_next(&rest, &record);) {
        struct bytes records = record_bytes(&record, "records");
        if (record_is(&record, "config"))
            is_good = load_config(&record, &specs, error);
        else
            buf_append(record_is(&record, "step") ? &steps : &legacy->parting, records.data,
                       records.size);
        legacy->written_at = record_number(&record, "at");
    }
    if (is_good && !(legacy->tree = tree_restore(bytes_in(&steps), &specs)))
        buf_puts(error, "version " COPPICE_VERSION " does not understand the tree's state");
    VEC_EACH (spec, &specs)
        spec_release(*spec);
    VEC_FREE(&specs);
    buf_free(&steps);
    return legacy->tree;
}

static bool read_file(struct bytes rest, struct settings *settings, struct legacy *legacy,
                      struct buf *error)
{
    struct record head;
    record_next(&rest, &head);
    if (record_number(&head, "format") != FORMAT) {
        buf_printf(error,
                   "the tree's state is in format %" PRIu64 ", and version " COPPICE_VERSION
                   " reads format %d",
                   record_number(&head, "format"), FORMAT);
        return false;
    }
    settings->identity = record_number(&head, "identity");
    settings->began_ms = record_number(&head, "began_ms");
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        *path_in(settings, i) = record_text(&head, paths[i].key);
    return read_tree(rest, legacy, error);
}

bool journal_read(struct journal *journal, struct settings *settings, struct legacy *legacy,
                  struct buf *error)
{
    *journal = (struct journal){.settings = settings};
    struct bytes files[2];
    for (int i = 0; i < 2; i++) {
        journal->files[i] = kept_take(NULL, "journal %d", i);
        files[i] = map_file(journal->files[i]);
        uint64_t generation = generation_of(files[i]);
        if (generation > journal->generation)
            journal->generation = generation;
    }
    if (!journal->generation)
        buf_puts(error, "the tree's state was not saved");
    bool is_read =
        journal->generation && read_file(files[journal->generation % 2], settings, legacy, error);
    for (int i = 0; i < 2; i++)
        if (files[i].data)
            munmap((void *)files[i].data, files[i].size);
    return is_read;
}
