#include "keeper/holdings.h"

#include <sys/wait.h>
#include <unistd.h>

#include "keeper/lifeline.h"

enum {
    /* A lifeline matters only if both of our processes are killed, so pipes and sockets come first.
     */
    DESCRIPTORS_PER_LIFELINE = 16,
    SPARE_DESCRIPTORS = 24, /* for locks, relays and searches of /proc */
};

struct held {
    struct list entry;
    int fd, number;
    uint64_t note;
    size_t name_size;
    char name[];
};

struct held_child {
    int pid;
    uint32_t pipe;
    uint64_t launch;
    struct main_process main;
    struct lifeline lifeline, lifeline_of_main;
};

void holdings_init(struct holdings *holdings, uint64_t descriptor_limit)
{
    *holdings = (struct holdings){.own_descriptors = proc_count_descriptors() + SPARE_DESCRIPTORS,
                                  .descriptor_limit = descriptor_limit};
    exits_open(&holdings->exits);
    list_init(&holdings->descriptors);
}

static void tie(struct holdings *holdings, struct lifeline *lifeline, int group)
{
    if (holdings->lifelines < holdings->descriptor_limit / DESCRIPTORS_PER_LIFELINE)
        holdings->lifelines += lifeline_tie(lifeline, group);
}

static bool untie_one(struct holdings *holdings)
{
    size_t cursor = 0;
    for (struct held_child *child;
         holdings->lifelines && (child = table_next(&holdings->children, &cursor));) {
        if (lifeline_untie(&child->lifeline) || lifeline_untie(&child->lifeline_of_main)) {
            holdings->lifelines--;
            return true;
        }
    }
    return false;
}

static size_t count_descriptors(const struct holdings *holdings)
{
    return holdings->own_descriptors + holdings->by_number.count + holdings->exits.pidfds +
           2 * holdings->lifelines;
}

/* What the supervisor has room for, the keeper must be able to hold. So all else gives way. */
static void keep_room(struct holdings *holdings)
{
    while (count_descriptors(holdings) > holdings->descriptor_limit)
        if (!exits_spare_descriptor(&holdings->exits) && !untie_one(holdings))
            return;
}

static void forget_main(struct holdings *holdings, struct held_child *child)
{
    if (table_get(&holdings->by_main, &child->main.pid, sizeof child->main.pid) == child)
        table_remove(&holdings->by_main, &child->main.pid, sizeof child->main.pid);
    exits_forget(&holdings->exits, &child->main);
}

static void free_child(struct holdings *holdings, struct held_child *child)
{
    forget_main(holdings, child);
    holdings->lifelines -= lifeline_cut(&child->lifeline);
    holdings->lifelines -= lifeline_cut(&child->lifeline_of_main);
    free(child);
}

void holdings_end_children(struct holdings *holdings)
{
    size_t cursor = 0;
    for (struct held_child *child; (child = table_next(&holdings->children, &cursor));) {
        signal_group(child->pid, SIGKILL);
        free_child(holdings, child);
    }
    table_free(&holdings->children);
    table_free(&holdings->by_main);
}

void holdings_free(struct holdings *holdings)
{
    LIST_EACH (entry, &holdings->descriptors)
        holdings_drop(holdings, CONTAINER_OF(entry, struct held, entry)->number);
    table_free(&holdings->by_number);
    VEC_FREE(&holdings->released);
    exits_close(&holdings->exits);
}

void holdings_hold(struct holdings *holdings, int fd, const struct relay_message *order)
{
    holdings_drop(holdings, order->value);
    if (fd < 0)
        return;
    struct held *held = xmalloc(sizeof *held + order->text.size);
    *held = (struct held){
        .fd = fd, .number = order->value, .note = order->number, .name_size = order->text.size};
    memcpy(held->name, order->text.data, order->text.size);
    list_append(&holdings->descriptors, &held->entry);
    table_put(&holdings->by_number, &held->number, sizeof held->number, held);
    keep_room(holdings);
}

void holdings_drop(struct holdings *holdings, int number)
{
    struct held *held = table_remove(&holdings->by_number, &number, sizeof number);
    if (!held)
        return;
    list_remove(&held->entry);
    close(held->fd);
    free(held);
}

void holdings_add_child(struct holdings *holdings, const struct relay_message *order)
{
    struct held_child *child = xmalloc(sizeof *child);
    *child =
        (struct held_child){order->pid,  order->pipe, order->number, main_process_first(order->pid),
                            NO_LIFELINE, NO_LIFELINE};
    table_put(&holdings->children, &child->pid, sizeof child->pid, child);
    tie(holdings, &child->lifeline, child->pid);
    exits_watch(&holdings->exits, &child->main);
    keep_room(holdings);
}

static bool reap(int pid)
{
    return waitpid(pid, NULL, WNOHANG) != 0;
}

void holdings_kill_group(const struct holdings *holdings, int pid)
{
    if (table_get(&holdings->children, &pid, sizeof pid))
        signal_group(pid, SIGKILL);
}

void holdings_release(struct holdings *holdings, int pid)
{
    /* Finds nobody, unless there is no /proc to tell of orphans. */
    holdings_kill_group(holdings, pid);
    struct held_child *child = table_remove(&holdings->children, &pid, sizeof pid);
    if (!child)
        return;
    free_child(holdings, child);
    if (!reap(pid))
        VEC_PUSH(&holdings->released, pid);
}

static void tie_to_main(struct holdings *holdings, struct held_child *child,
                        const struct process *main)
{
    /* One that is still in the child's group may be about to call setsid(). */
    int group = main->group == child->pid ? main->pid : main->group;
    if (child->lifeline_of_main.ends[0] >= 0)
        lifeline_move(&child->lifeline_of_main, group);
    else
        tie(holdings, &child->lifeline_of_main, group);
}

bool holdings_follow(struct holdings *holdings, int pid, const struct process *main, bool is_named)
{
    struct held_child *child = table_get(&holdings->children, &pid, sizeof pid);
    struct main_process next;
    if (!child || !main_process_open(&next, pid, main, is_named))
        return false;
    forget_main(holdings, child);
    child->main = next;
    if (main->pid != pid) {
        table_remove(&holdings->by_main, &main->pid, sizeof main->pid);
        table_put(&holdings->by_main, &child->main.pid, sizeof child->main.pid, child);
        tie_to_main(holdings, child, main);
    }
    exits_watch(&holdings->exits, &child->main);
    keep_room(holdings);
    return true;
}

void holdings_ask(struct holdings *holdings, int pid, struct relay *relay)
{
    struct held_child *child = table_get(&holdings->children, &pid, sizeof pid);
    /* A child that was listed to a new supervisor may have been swept and released since. */
    if (child)
        exits_repeat(&holdings->exits, &child->main);
    else
        relay_queue(relay, (struct relay_message){RELAY_STATUS, pid, STATUS_UNKNOWN, .main = pid});
}

const struct main_process *holdings_main(const struct holdings *holdings, int pid)
{
    const struct held_child *child = table_get(&holdings->children, &pid, sizeof pid);
    return child ? &child->main : NULL;
}

void holdings_note_reaped(struct holdings *holdings, int pid, int status, const struct rusage *used)
{
    struct held_child *child = table_remove(&holdings->by_main, &pid, sizeof pid);
    if (child)
        main_process_note_reaped(&child->main, status, used);
}

void holdings_reap(struct holdings *holdings)
{
    exits_note_sigchld(&holdings->exits);
    size_t left = 0;
    VEC_EACH (pid, &holdings->released)
        if (!reap(*pid))
            holdings->released.items[left++] = *pid;
    holdings->released.count = left;
}

void holdings_list(const struct holdings *holdings, struct relay *relay)
{
    LIST_EACH (entry, &holdings->descriptors) {
        const struct held *held = CONTAINER_OF(entry, struct held, entry);
        relay_queue(relay,
                    (struct relay_message){RELAY_HELD, .value = held->fd, .number = held->note,
                                           .text = {held->name, held->name_size}});
    }
    size_t cursor = 0;
    for (const struct held_child *child; (child = table_next(&holdings->children, &cursor));)
        relay_queue(relay, (struct relay_message){RELAY_RUNS, child->pid, child->main.is_named,
                                                  .pipe = child->pipe, .number = child->launch,
                                                  .main = child->main.pid,
                                                  .main_started = child->main.started});
}

void holdings_renumber(struct holdings *holdings)
{
    table_free(&holdings->by_number);
    LIST_EACH (entry, &holdings->descriptors) {
        struct held *held = CONTAINER_OF(entry, struct held, entry);
        held->number = held->fd;
        table_put(&holdings->by_number, &held->number, sizeof held->number, held);
    }
}
