#include "daemon/control/meter.h"

#include <time.h>
#include <unistd.h>

#include "base/table.h"
#include "core/history.h"
#include "daemon/control/tally.h"
#include "daemon/task.h"

/* A worker's CPU time over all its runs. It is made at its first end or measurement. */
struct account {
    uint64_t cpu_us;
    char name[];
};

/* A live launch that a measurement has met. */
struct tab {
    uint64_t launch;
    struct account *account;
    struct tally tally;
    uint64_t memory_bytes;
};

struct finding {
    uint64_t launch;
    struct cpu_reading *readings;
    size_t count;
    uint64_t memory_bytes;
};

/* The task's alone, while it runs. */
struct measurement {
    pid_list mains;
    VEC(struct finding) findings; /* one for each of `mains` */
    int keeper_pid;
    struct usage own;
};

struct meter {
    struct daemon *daemon;
    struct launcher *launcher;
    struct table accounts; /* by name */
    struct table tabs;     /* by launch */
    struct list waiting, served;
    struct task *task;
    uint64_t taken_at;
    struct measurement measurement;
};

/* ---- On the measurement thread ---- */

/* /proc counts in ticks, which would round a light load away. */
static uint64_t own_cpu_us(const struct process *process)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(process->pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return process->cpu_ms * 1000;
    return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

static void note_family(void *context, size_t index, const process_list *family)
{
    struct measurement *measurement = context;
    struct finding *finding = &measurement->findings.items[index];
    finding->readings = xcalloc(family->count, sizeof *finding->readings);
    VEC_EACH (process, family)
        finding->readings[finding->count++] = (struct cpu_reading){
            process->pid, process->started, own_cpu_us(process), process->children_cpu_ms * 1000};
    finding->memory_bytes = proc_family_bytes(family->items, family->count);
}

static struct usage own_usage(int keeper_pid)
{
    struct process both[2];
    struct usage usage = {0};
    usage.processes += proc_read(getpid(), &both[usage.processes]);
    usage.processes += proc_read(keeper_pid, &both[usage.processes]);
    for (size_t i = 0; i < usage.processes; i++)
        usage.cpu_us += own_cpu_us(&both[i]);
    usage.memory_bytes = proc_family_bytes(both, usage.processes);
    return usage;
}

static void take_measurement(void *context)
{
    struct meter *meter = context;
    struct measurement *measurement = &meter->measurement;
    launcher_list_processes(meter->launcher, &measurement->mains, note_family, measurement);
    measurement->own = own_usage(measurement->keeper_pid);
}

/* ---- On the loop ---- */

static struct account *account_of(struct meter *meter, const char *name)
{
    struct account *account = table_get_name(&meter->accounts, name);
    if (!account) {
        size_t size = strlen(name) + 1;
        account = xcalloc(1, sizeof *account + size);
        memcpy(account->name, name, size);
        table_put_name(&meter->accounts, account->name, account);
    }
    return account;
}

static struct tab *tab_find(const struct meter *meter, uint64_t launch)
{
    return table_get(&meter->tabs, &launch, sizeof launch);
}

static void enrol(struct meter *meter, const struct node *worker)
{
    struct launch_view launch = node_launch(worker);
    if (!launch.pid)
        return;
    if (!tab_find(meter, launch.number)) {
        struct tab *tab = xmalloc(sizeof *tab);
        *tab = (struct tab){.launch = launch.number, .account = account_of(meter, worker->name)};
        table_put(&meter->tabs, &tab->launch, sizeof tab->launch, tab);
    }
    VEC_PUSH(&meter->measurement.mains, launcher_first_pid(meter->launcher, launch.number));
    VEC_PUSH(&meter->measurement.findings, (struct finding){.launch = launch.number});
}

static void begin_measurement(struct meter *meter)
{
    LIST_EACH (entry, &meter->waiting) {
        list_remove(entry);
        list_append(&meter->served, entry);
    }
    const struct node *root = tree_root(daemon_tree(meter->daemon));
    for (const struct node *node = root; node; node = node_next(node, root)) {
        if (node->kind == NODE_WORKER)
            enrol(meter, node);
    }
    meter->taken_at = daemon_now(meter->daemon);
    task_start(meter->task);
}

static void end_measurement(struct meter *meter)
{
    VEC_EACH (finding, &meter->measurement.findings) {
        /* With no tab it has ended meanwhile, and the pid may have been a stranger's. */
        struct tab *tab = tab_find(meter, finding->launch);
        if (tab && finding->count) {
            tab->account->cpu_us += tally_update(&tab->tally, finding->readings, finding->count);
            tab->memory_bytes = finding->memory_bytes;
        } else {
            free(finding->readings);
        }
    }
    VEC_FREE(&meter->measurement.findings);
    VEC_FREE(&meter->measurement.mains);
}

static void on_measurement_done(void *context)
{
    struct meter *meter = context;
    end_measurement(meter);
    LIST_EACH (entry, &meter->served) {
        struct meter_waiter *waiter = CONTAINER_OF(entry, struct meter_waiter, entry);
        list_remove(entry);
        waiter->on_measured(waiter, meter->taken_at, meter->measurement.own);
    }
    if (!list_is_empty(&meter->waiting) && !task_is_running(meter->task))
        begin_measurement(meter);
}

void meter_measure(struct meter *meter, struct meter_waiter *waiter)
{
    list_append(&meter->waiting, &waiter->entry);
    if (!task_is_running(meter->task))
        begin_measurement(meter);
}

struct usage meter_read(const struct meter *meter, const struct node *worker)
{
    const struct account *account = table_get_name(&meter->accounts, worker->name);
    const struct tab *tab = tab_find(meter, node_launch(worker).number);
    return (struct usage){account ? account->cpu_us : 0, tab ? tab->memory_bytes : 0,
                          tab ? tab->tally.count : 0};
}

static void on_effect(void *context, const struct effect *effect)
{
    struct meter *meter = context;
    if (effect->kind == EFFECT_REMOVED)
        free(table_remove_name(&meter->accounts, effect->node->name));
    if (effect->kind != EFFECT_ENDED || !effect->end->pid)
        return;
    uint64_t used = effect->end->status.cpu_us;
    struct tab *tab = table_remove(&meter->tabs, &effect->launch, sizeof effect->launch);
    account_of(meter, effect->node->name)->cpu_us += tab ? tally_close(&tab->tally, used) : used;
    free(tab);
}

struct meter *meter_open(struct daemon *daemon, struct launcher *launcher)
{
    struct meter *meter = xmalloc(sizeof *meter);
    *meter = (struct meter){
        .daemon = daemon, .launcher = launcher, .measurement.keeper_pid = daemon_pid(daemon)};
    list_init(&meter->waiting);
    list_init(&meter->served);
    meter->task = task_new(daemon_loop(daemon), take_measurement, on_measurement_done, meter);
    daemon_subscribe(daemon, on_effect, meter);
    return meter;
}

void meter_close(struct meter *meter)
{
    task_free(meter->task);
    end_measurement(meter);
    size_t cursor = 0;
    for (struct tab *tab; (tab = table_next(&meter->tabs, &cursor)); free(tab))
        tally_close(&tab->tally, 0);
    cursor = 0;
    for (struct account *account; (account = table_next(&meter->accounts, &cursor));)
        free(account);
    table_free(&meter->tabs);
    table_free(&meter->accounts);
    free(meter);
}
