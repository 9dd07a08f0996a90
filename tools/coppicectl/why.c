/* The verb why: the daemon's answer, told so that the cause is hard to miss. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/duration.h"
#include "base/fd.h"
#include "base/text.h"
#include "client/output.h"
#include "coppicectl/exchange.h"
#include "coppicectl/forecast.h"
#include "coppicectl/offline.h"
#include "wire/incidents.h"

enum { LINES_OF_OLDER_RUN = 5 };

struct story {
    bool json;
    size_t told;   /* nodes so far */
    json_t *shown; /* the runs' lines that this answer has printed */
};

static struct duration_text span(const json_t *object, const char *key)
{
    return duration_rough((uint64_t)(reply_real(object, key) * 1000 + 0.5));
}

static struct duration_text age_of(const json_t *end)
{
    int64_t age = (int64_t)wall_clock_ms() - reply_number(end, "time_ms");
    return duration_rough(age > 0 ? (uint64_t)age : 0);
}

static bool same_member(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static bool is_repeat(const json_t *end, const json_t *of)
{
    const json_t *causes = json_object_get(end, "causes"), *others = json_object_get(of, "causes");
    if (json_array_size(causes) != json_array_size(others))
        return false;
    for (size_t i = 0; i < json_array_size(causes); i++) {
        if (!same_member(json_array_get(causes, i), json_array_get(others, i), "text"))
            return false;
    }
    return same_member(end, of, "how") && reply_number(end, "run") == reply_number(of, "run") &&
           strcmp(reply_text(end, "left"), reply_text(of, "left")) == 0 &&
           same_member(end, of, "lines") && same_member(end, of, "origin");
}

static bool ends_with_error(const json_t *lines, const char *error, size_t limit)
{
    for (size_t i = json_array_size(lines); i > 0 && limit > 0; i--, limit--)
        if (strstr(json_string_value(json_array_get(lines, i - 1)), error))
            return true;
    return false;
}

static void tell_lines(struct story *story, const char *name, const json_t *run, size_t limit)
{
    json_t *lines = json_object_get(run, "lines");
    if (!json_array_size(lines))
        return;
    for (size_t i = 0; i < json_array_size(story->shown); i++) {
        if (json_array_size(lines) > 1 && json_equal(json_array_get(story->shown, i), lines)) {
            print_styled(STYLE_DIM, "    last lines of %s: as above\n", name);
            return;
        }
    }
    if (json_array_size(lines) <= limit)
        json_array_append(story->shown, lines);
    print_styled(STYLE_DIM, "    last lines of %s:\n", name);
    if (json_array_size(lines) <= limit ||
        ends_with_error(lines, reply_text(run, "error_line"), limit))
        print_lines(stdout, "    ", lines, limit);
    else
        print_plain(stdout, "    | %s\n", reply_text(run, "error_line"));
}

static void tell_end(struct story *story, const char *name, const json_t *end, size_t line_limit)
{
    printf("\n  %s (%s ago%s): ", clock_text(reply_number(end, "time_ms"), false).text,
           age_of(end).text,
           json_object_get(end, "earlier_run") ? ", in an earlier run of Coppice" : "");
    print_styled(reply_flag(end, "abnormal") ? STYLE_BAD : STYLE_BOLD, "%s",
                 reply_text(end, "how"));
    if (reply_number(end, "pid"))
        printf(" after %s, pid %" PRId64, span(end, "ran_seconds").text, reply_number(end, "pid"));
    putchar('\n');
    const json_t *causes = json_object_get(end, "causes");
    for (size_t i = 0; i < json_array_size(causes); i++) {
        const json_t *cause = json_array_get(causes, i);
        bool is_gap = item_is(cause, "omitted");
        const char *lead = is_gap                                    ? "... "
                           : i == 0 && cause_is_the_end(cause, name) ? ""
                                                                     : "because ";
        print_plain(stdout, "    %s%s\n", lead, reply_text(cause, "text"));
    }
    if (*reply_text(end, "left"))
        print_plain(stdout, "    it %s\n", reply_text(end, "left"));
    const json_t *origin = json_object_get(end, "origin");
    tell_lines(story, reply_text(origin, "name"), origin, line_limit);
    tell_lines(story, name, end, json_is_object(origin) ? LINES_OF_OLDER_RUN : line_limit);
}

static void tell_ends(struct story *story, const json_t *node)
{
    const json_t *ends = json_object_get(node, "ends");
    for (size_t i = 0; i < json_array_size(ends);) {
        const json_t *end = json_array_get(ends, i);
        tell_end(story, reply_text(node, "name"), end, i ? LINES_OF_OLDER_RUN : SIZE_MAX);
        size_t first_repeat = ++i;
        for (; i < json_array_size(ends) && is_repeat(json_array_get(ends, i), end); i++)
            printf("%s%s", i == first_repeat ? "    the same happened at " : ", ",
                   clock_text(reply_number(json_array_get(ends, i), "time_ms"), false).text);
        if (i > first_repeat)
            putchar('\n');
    }
}

static void tell_commands(const json_t *node)
{
    const json_t *commands = json_object_get(node, "commands");
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);
        bool has_failed = reply_flag(command, "failed");
        printf("  %s (%s ago): ", clock_text(reply_number(command, "time_ms"), false).text,
               age_of(command).text);
        print_styled(has_failed ? STYLE_BAD : STYLE_DIM, "%s", reply_text(command, "text"));
        putchar('\n');
        if (has_failed)
            print_lines(stdout, "    ", json_object_get(command, "lines"), SIZE_MAX);
    }
}

static void tell_state(const json_t *node)
{
    const char *state = reply_text(node, "state"), *note = reply_text(node, "note");
    int64_t restarts = reply_number(node, "restarts");
    print_styled(STYLE_BOLD, "%s: ", reply_text(node, "name"));
    print_styled(style_of_state(state), "%s", state);
    printf(" for %s", span(node, "state_seconds").text);
    if (reply_number(node, "pid"))
        printf(", pid %" PRId64, reply_number(node, "pid"));
    if (restarts)
        printf(", %" PRId64 " restart%s", restarts, plural((uint64_t)restarts));
    if (json_object_get(node, "total"))
        printf(", %" PRId64 " of %" PRId64 " down", reply_number(node, "total_down"),
               reply_number(node, "total"));
    print_plain(stdout, *note ? " (%s)\n" : "%s\n", note);
}

static void tell_blockers(const json_t *node)
{
    const json_t *blockers = json_object_get(node, "waits_for");
    size_t count = json_array_size(blockers);
    for (size_t i = 0; i < count; i++) {
        const json_t *blocker = json_array_get(blockers, i);
        if (i + 1 == count && reply_number(node, "waits_for_omitted"))
            printf("  ... and on through %" PRId64 " more\n",
                   reply_number(node, "waits_for_omitted"));
        print_plain(stdout, "  %swaits for %s (%s)\n", i ? "which " : "",
                    reply_text(blocker, "name"), reply_text(blocker, "state"));
    }
}

static void tell_node(struct story *story, const json_t *node)
{
    if (story->told++)
        putchar('\n');
    tell_state(node);
    tell_blockers(node);
    /* What a slow start is saying now is the best clue to it. */
    const char *state = reply_text(node, "state");
    if (strcmp(state, "starting") == 0 || strcmp(state, "stopping") == 0)
        tell_lines(story, "this run", node, SIZE_MAX);
    tell_commands(node);
    tell_ends(story, node);
    if (json_array_size(json_object_get(node, "ends")))
        putchar('\n');
    else if (reply_number(node, "pid"))
        puts("  It has never ended.");
    /* That a group keeps running is no comfort while its members are down. */
    if (!reply_number(node, "total_down") || strcmp(state, "running") != 0) {
        print_styled(STYLE_BOLD, "  Next: ");
        print_plain(stdout, "%s\n", reply_text(node, "next"));
    }
}

static void tell_answer(void *context, json_t *answer)
{
    struct story *story = context;
    if (story->json) {
        print_json(answer);
        return;
    }
    story->shown = json_array();
    tell_node(story, answer);
    const json_t *related = json_object_get(answer, "related");
    for (size_t i = 0; i < json_array_size(related); i++)
        tell_node(story, json_array_get(related, i));
    json_decref(story->shown);
}

/* A tree that has had none has no file. */
static int read_incidents(const char *state_dir, struct incidents *incidents)
{
    enum { LARGEST_FILE = 8 * INCIDENTS_SIZE_MAX };
    char *path = xasprintf("%s/" INCIDENTS_FILE, state_dir);
    int outcome = OUTCOME_DONE;
    struct buf text = {0};
    int error = *state_dir ? read_file_up_to(path, 0, LARGEST_FILE, &text) : 0;
    if (error && error != ENOENT)
        outcome = complain(OUTCOME_FAILED, "cannot read %s: %s", path, strerror(error));
    if (text.length && incidents_format(bytes_in(&text)) > INCIDENTS_FORMAT)
        outcome = complain(OUTCOME_FAILED, "a newer Coppice wrote %s; use its coppicectl", path);
    else if (text.length)
        incidents_parse(incidents, bytes_in(&text));
    buf_free(&text);
    free(path);
    return outcome;
}

static void tell_of_past(struct story *story, const char *name, json_t *ends)
{
    json_t *node = json_pack("{ss so ss sO}", "kind", "process", "name", json_from_text(name),
                             "state", "stopped", "ends", ends);
    if (story->json) {
        print_json(node);
    } else {
        print_styled(STYLE_BOLD, "%s: ", name);
        puts("down, with its tree");
        tell_ends(story, node);
        puts(json_array_size(ends) ? "" : "  No incident of it is on record.");
    }
    story->told++;
    json_decref(node);
}

static int tell_while_down(struct invocation *invocation, struct story *story)
{
    json_t *request = invocation_request(invocation, "why", 0), *items = json_array();
    const json_t *names = json_object_get(request, "names");
    struct incidents incidents = {0};
    int outcome = offline_survey(invocation, names, items);
    if (outcome == OUTCOME_DONE)
        outcome = read_incidents(reply_text(json_array_get(items, 0), "state_dir"), &incidents);
    story->shown = json_array();
    for (size_t i = 0; outcome == OUTCOME_DONE && i < json_array_size(items); i++) {
        const char *name = reply_text(json_array_get(items, i), "name");
        if (!item_is(json_array_get(items, i), "process"))
            continue;
        json_t *ends = incidents_of(&incidents, name);
        bool is_named = false;
        for (int at = 0; at < invocation->argument_count; at++)
            is_named |= strcmp(invocation->arguments[at], name) == 0;
        if (is_named || json_array_size(ends))
            tell_of_past(story, name, ends);
        json_decref(ends);
    }
    if (outcome == OUTCOME_DONE && !story->told && !story->json)
        puts("No incident is on record.");
    incidents_free(&incidents);
    json_decref(story->shown);
    json_decref(items);
    json_decref(request);
    return outcome;
}

static int run_why(struct invocation *invocation)
{
    if (invocation_option(invocation, "if-dies"))
        return run_forecast(invocation);
    struct story story = {.json = invocation->json};
    if (tree_is_down(invocation))
        return tell_while_down(invocation, &story);
    return invocation_ask(invocation, invocation_request(invocation, "why", 0),
                          (struct exchange){.on_item = tell_answer, .context = &story});
}

static const struct verb verbs[] = {
    {.name = "why",
     .arguments = "[NAME...]",
     .max_arguments = ANY_NUMBER,
     .traits = VERB_ONLY_READS | VERB_REPORTS | VERB_IS_QUICK,
     .summary = "Explain why something is down, or why it restarted",
     .help = "Shows its last ends, newest first: when, how, the chain of causes, and the last\n"
             "lines of the run and of the run that began it all. Then it says what happens\n"
             "next. For something that waits, it goes on to explain what it waits for. For a\n"
             "group, or with no NAME, it explains the members that are in most trouble.\n"
             "With -c it tells of the incidents on record while Coppice is down.\n",
     .options = {{"if-dies", 0, NULL, "play that worker's death, and touch nothing"}},
     .run = run_why},
};

VERB_AREA(11, "Inspecting", "docs/coppicectl.md", verbs)
