#include "fuzz/config.h"

#include "daemon/control/graph.h"
#include "fuzz/sandbox.h"
#include "spec/load.h"
#include "spec/storage.h"
#include "wire/diagram.h"

#define FILE_BREAK "====\n"

static struct spec *examine(const char *name, struct dialect dialect, struct buf *messages,
                            struct buf *native)
{
    static char *const environment[] = {"HOME=/home/me",
                                        "PATH=/bin:conf.d",
                                        "WORDS=two words",
                                        "EMPTY=",
                                        "ODD='\"\\$;#\n\xff",
                                        "N=3",
                                        NULL};
    const char *path = sandbox_path(name);
    struct diagnostics diagnostics = {0};
    sandbox_confine(true);
    struct spec *spec = spec_examine(path, dialect, environment, &diagnostics, native);
    sandbox_confine(false);
    diagnostics_render(&diagnostics, messages);
    REQUIRE(spec || diagnostics.errors > 0);
    REQUIRE(is_harmless(bytes_in(messages), "\t\n"));
    diagnostics_free(&diagnostics);
    return spec;
}

/* Loading promises that no start can fail on a value. */
static void check_plans(const struct section *section)
{
    if (!runs_processes(section))
        return;
    const unsigned instances[] = {first_instance(section),
                                  first_instance(section) * (unsigned)section->max_size};
    for (size_t i = 0; i < COUNT_OF(instances); i++) {
        struct buf error = {0};
        char *const user[] = {"HOME=/home/app", "USER=app", "LOGNAME=app", NULL};
        struct plan *plan =
            plan_make(section, instances[i], section->worker.user ? user : NULL, &error);
        REQUIRE_OF(plan && plan->argv && plan->argv[0], buf_text(&error));
        plan_free(plan);
        buf_free(&error);
    }
}

static void draw(const struct spec *spec)
{
    json_t *items = graph_of_spec(spec);
    struct buf text = {0};
    diagram_draw(items, DIAGRAM_GRAPHVIZ, &text);
    diagram_draw(items, DIAGRAM_MERMAID, &text);
    buf_free(&text);
    json_decref(items);
}

static void check_reads_back(const struct spec *spec, struct buf *native)
{
    struct buf detail = {0};
    sandbox_write("coppice.ini", bytes_in(native));
    struct spec *again = examine("coppice.ini", (struct dialect){0}, &detail, NULL);
    buf_printf(&detail, "as printed:\n%s\n", buf_text(native));
    size_t listeners = 0; /* which a native file cannot have */
    VEC_EACH (section, &spec->sections)
        listeners += (*section)->worker.tie == TIE_DIALOGUE;
    REQUIRE_OF(again && again->sections.count == spec->sections.count - listeners,
               buf_text(&detail));
    for (size_t i = 0, j = 0; i < spec->sections.count; i++) {
        if (spec->sections.items[i]->worker.tie == TIE_DIALOGUE)
            continue;
        const struct section *old = spec->sections.items[i], *new = again->sections.items[j++];
        REQUIRE_OF(!strcmp(old->name, new->name), buf_text(&detail));
        REQUIRE_OF(section_compare(old, new, &detail) == SECTION_SAME, buf_text(&detail));
    }
    spec_release(again);
    buf_free(&detail);
}

void fuzz_config(const char *name, enum config_format format, struct bytes input)
{
    const char *const files[] = {name, ".env", "conf.d/a.ini", "conf.d/b.env"};
    for (size_t i = 0; i < COUNT_OF(files) && (!i || input.size); i++)
        sandbox_write(files[i], cut(&input, FILE_BREAK));
    struct bytes formation = cut(&input, "\n");
    char *counts = formation.size ? xstrndup(formation.data, formation.size) : NULL;

    struct buf messages = {0}, native = {0};
    struct spec *spec =
        examine(name, (struct dialect){.format = format, .formation = counts}, &messages, &native);
    if (spec) {
        VEC_EACH (file, &spec->files)
            REQUIRE_OF(sandbox_holds(file->path), file->path);
        VEC_EACH (section, &spec->sections)
            check_plans(*section);
        draw(spec);
        check_reads_back(spec, &native);
    }
    spec_release(spec);
    buf_free(&messages);
    buf_free(&native);
    free(counts);
    sandbox_empty();
}
