#include "coppicectl/forecast.h"

#include "base/duration.h"
#include "base/text.h"
#include "client/output.h"

enum { NAME_WIDTH_MAX = 32 };

static const struct wording {
    const char *kind, *words;
    enum style style;
} wordings[] = {
    {"dies", "dies", STYLE_BAD},        {"told", "is told", STYLE_PLAIN},
    {"stops", "stops", STYLE_WARNING},  {"gives_up", "gives up", STYLE_BAD},
    {"starts", "starts", STYLE_GOOD},   {"stays_down", "stays down", STYLE_BAD},
    {"tree_exits", "exits", STYLE_BAD},
};

static size_t count_kind(const json_t *steps, const char *kind)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(steps); i++)
        count += item_is(json_array_get(steps, i), kind);
    return count;
}

static int name_width(const json_t *step)
{
    const char *name = reply_text(step, "name");
    size_t width = text_count_characters(name, strlen(name));
    return width < NAME_WIDTH_MAX ? (int)width : NAME_WIDTH_MAX;
}

static void tell_step(const json_t *step, size_t number, int digits, int width)
{
    const char *reason = reply_text(step, "reason");
    struct wording wording = {.words = reply_text(step, "kind")};
    for (size_t i = 0; i < COUNT_OF(wordings); i++)
        wording = item_is(step, wordings[i].kind) ? wordings[i] : wording;
    print_plain(stdout, "  %*zu. %s%*s  ", digits, number, reply_text(step, "name"),
                width - name_width(step), "");
    print_styled(wording.style, "%-*s", *reason ? (int)strlen("stays down  ") : 0, wording.words);
    print_plain(stdout, "%s\n", reason);
}

static void tell_outcome(const json_t *steps)
{
    size_t stopped = count_kind(steps, "stops"), lost = count_kind(steps, "stays_down");
    if (stopped)
        printf("\nIt would take %zu other%s down", stopped, plural(stopped));
    else
        printf("\nIt would take nothing else down");
    if (count_kind(steps, "tree_exits"))
        puts(", and Coppice would exit.");
    else if (lost)
        printf(", and %zu worker%s would stay down.\n", lost, plural(lost));
    else
        puts(stopped ? ", and all would return." : ", and would return.");
}

static void tell_steps(const json_t *steps)
{
    int width = 0, digits = snprintf(NULL, 0, "%zu", json_array_size(steps));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (name_width(json_array_get(steps, i)) > width)
            width = name_width(json_array_get(steps, i));
    }
    print_styled(STYLE_BOLD, "If %s died now:\n", reply_text(json_array_get(steps, 0), "name"));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i),
                     *before = json_array_get(steps, i ? i - 1 : 0);
        int64_t pause = reply_number(step, "after_ms") - reply_number(before, "after_ms");
        if (pause > 0)
            print_styled(STYLE_DIM, "  %*s  (about %s later)\n", digits, "",
                         duration_rough((uint64_t)pause).text);
        tell_step(step, i + 1, digits, width);
    }
    tell_outcome(steps);
}

int run_forecast(struct invocation *invocation)
{
    if (invocation->argument_count != 1)
        return complain(OUTCOME_USAGE, "name one worker; usage: coppicectl why --if-dies NAME");
    json_t *steps = json_array(), *report = json_pack("{so}", "steps", steps);
    int outcome = invocation_ask(invocation, invocation_request(invocation, "forecast", 0),
                                 (struct exchange){.on_item = gather_into_array, .context = steps});
    if (outcome == OUTCOME_DONE && invocation->json)
        print_json(report);
    else if (outcome == OUTCOME_DONE)
        tell_steps(steps);
    json_decref(report);
    return outcome;
}
