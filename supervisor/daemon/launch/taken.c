/* A worker that ends saying that its port is taken: who has it. */
#include <ctype.h>

#include "base/text.h"
#include "daemon/launch/launch.h"
#include "daemon/log/logs.h"
#include "os/holder.h"
#include "os/mark.h"

enum { LINES_READ = 40, MAX_CANDIDATES = 32 };

struct clues {
    bool says_taken;
    size_t count;
    uint16_t ports[MAX_CANDIDATES];
};

/* Numbers that stand alone: not those within a word, a time or an IP address. */
static void gather_ports(struct clues *clues, const char *text)
{
    for (const char *at = text; *at && clues->count < MAX_CANDIDATES; at++) {
        if (!isdigit((unsigned char)*at) || (at > text && !strchr(" :=(\"'`", at[-1])))
            continue;
        char *end;
        unsigned long port = strtoul(at, &end, 10);
        bool goes_on = isalpha((unsigned char)*end) ||
                       (*end && strchr(".:-/", *end) && isdigit((unsigned char)end[1]));
        bool ends_time = at - text > 3 && at[-1] == ':' && at[-4] == ':' &&
                         isdigit((unsigned char)at[-2]) && end - at == 2;
        if (port && port <= UINT16_MAX && !goes_on && !ends_time)
            clues->ports[clues->count++] = (uint16_t)port;
    }
}

static void read_line(void *context, const struct log_line *line)
{
    static const char *const signs[] = {"already in use", "EADDRINUSE",     "AddrInUse",
                                        "is in use",      "address in use", "connection in use"};
    struct clues *clues = context;
    struct buf text = {0};
    text_plain(&text, line->text, line->length);
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (strcasestr(buf_text(&text), signs[i])) {
            clues->says_taken = true;
            gather_ports(clues, buf_text(&text));
            break;
        }
    }
    buf_free(&text);
}

/* Python, for one, does not say which port it wanted. */
static void read_plan(const struct launched *launch, struct clues *clues)
{
    struct buf error = {0};
    struct plan *plan = plan_make(launch->section, launch->node->instance, NULL, &error);
    buf_free(&error);
    if (!plan)
        return;
    for (char **word = plan->argv; *word; word++)
        gather_ports(clues, *word);
    for (char **variable = plan->envp; *variable; variable++)
        if (text_starts_with(*variable, "PORT="))
            gather_ports(clues, *variable);
    plan_free(plan);
}

static void name_owner(const struct launcher *launcher, int pid, struct buf *out)
{
    int first = mark_owner(launcher->children->spawner->tree, pid);
    size_t cursor = 0;
    for (const struct launched *it; first && (it = table_next(&launcher->launches, &cursor));)
        if (it->child && child_pid(it->child) == first)
            buf_printf(out, " of the worker %s", it->node->name);
}

char *taken_explain_exit(const struct launched *launch, struct exit_status status)
{
    if (status.signal || !status.code)
        return NULL;
    struct clues clues = {0};
    logs_of_launch(launch->launcher->logs, launch->node->name, launch->number, LINES_READ,
                   read_line, &clues);
    if (!clues.says_taken)
        return NULL;
    read_plan(launch, &clues);
    struct buf text = {0};
    int holder = holder_explain(clues.ports, clues.count, &text);
    name_owner(launch->launcher, holder, &text);
    return text.length ? buf_take(&text) : NULL;
}
