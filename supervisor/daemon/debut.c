#include "daemon/debut.h"

#include "core/history.h"
#include "daemon/alarm.h"
#include "daemon/kept.h"

enum { REVIEW_AFTER_MS = 25, WORKERS_NAMED = 5 };

static void give_verdict(struct debut *debut, enum debut_verdict verdict, struct buf *words)
{
    if (verdict != DEBUT_READY)
        buf_printf(words, "its log is %s\n", daemon_settings(debut->daemon)->log);
    keeper_tell_now(
        (struct relay_message){RELAY_DEBUT, .value = (int)verdict, .text = bytes_in(words)}, -1);
    buf_free(words);
    debut_close(debut);
}

static bool has_arrived(const struct node *node, uint64_t now)
{
    return !node_is_down(node) && !node_is_on_trial(node, now);
}

/* One crash is not enough: the next try may find what this one lacked. */
static bool is_hopeless(const struct node *node, uint64_t now)
{
    const struct end *end = node_end(node, 0);
    return !node_is_wanted(node) || node_is_flapping(node, now) || node_is_stuck(node) ||
           (end && end->abnormal && end->cause->kind == CAUSE_FAILURE);
}

static void put_last_words(struct debut *debut, const char *name, uint64_t launch,
                           struct buf *words)
{
    struct buf line = {0};
    if (launch && logs_last_line(debut->logs, name, launch, &line))
        buf_printf(words, "  %s | %s\n", name, buf_text(&line));
    buf_free(&line);
}

static void put_cause(struct debut *debut, const struct cause *cause, struct buf *words)
{
    buf_printf(words, "%s\n", cause->text);
    const struct cause *origin = cause;
    while (origin->because)
        origin = origin->because;
    if (origin != cause)
        buf_printf(words, "  because %s\n", origin->text);
    put_last_words(debut, origin->subject, origin->launch, words);
}

static void put_trouble(struct debut *debut, const struct node *node, struct buf *words)
{
    const struct end *end = node_end(node, 0);
    buf_printf(words, "%s is not ready: ", node->name);
    if (end && end->cause) {
        put_cause(debut, end->cause, words);
    } else {
        explain_next(node, daemon_now(debut->daemon), words);
        buf_putc(words, '\n');
    }
}

static void review_soon(struct debut *debut)
{
    if (!debut->is_review_due)
        alarm_set(debut->review, REVIEW_AFTER_MS);
    debut->is_review_due = true;
}

static void review(void *context)
{
    struct debut *debut = context;
    const struct tree *tree = daemon_tree(debut->daemon);
    const struct node *root = tree_root(tree);
    uint64_t now = daemon_now(debut->daemon);
    size_t awaited = 0, hopeless = 0;
    struct buf words = {0};
    debut->is_review_due = false;
    if (tree_is_stopping(tree))
        return;
    for (const struct node *node = root; node; node = node_next(node, root)) {
        if (node->kind != NODE_WORKER || has_arrived(node, now))
            continue;
        awaited++;
        if (node_is_on_trial(node, now)) /* the end of a trial is no event */
            review_soon(debut);
        if (is_hopeless(node, now) && ++hopeless <= WORKERS_NAMED)
            put_trouble(debut, node, &words);
    }
    if (hopeless > WORKERS_NAMED)
        buf_printf(&words, "nor are %zu more\n", hopeless - WORKERS_NAMED);
    if (hopeless)
        buf_printf(&words, "it runs on as pid %d; see `coppicectl why`, or `coppicectl shutdown`\n",
                   daemon_pid(debut->daemon));
    if (hopeless || !awaited)
        give_verdict(debut, hopeless ? DEBUT_TROUBLED : DEBUT_READY, &words);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct debut *debut = context;
    if (!debut->review)
        return;
    const struct tree *tree = daemon_tree(debut->daemon);
    const struct cause *stop = tree_stop_cause(tree);
    /* supervisord returns once it listens, whatever becomes of the programs. */
    if (tree_spec(tree)->dialect.is_stand_in) {
        give_verdict(debut, DEBUT_READY, &(struct buf){0});
        return;
    }
    if (effect->kind != EFFECT_EXIT) {
        debut->has_cut_short |=
            effect->kind == EFFECT_ENDED && effect->end->pid && effect->end->cause == stop;
        review_soon(debut);
        return;
    }
    bool is_done = !effect->exit_code && stop &&
                   (stop->kind == CAUSE_CRITICAL ||
                    (tree_spec(tree)->exit_when_done && !debut->has_cut_short));
    struct buf words = {0};
    if (!is_done && stop) {
        buf_puts(&words, "the tree stopped before it was ready: ");
        put_cause(debut, stop, &words);
    }
    give_verdict(debut, is_done ? DEBUT_READY : DEBUT_STOPPED, &words);
}

void debut_open(struct debut *debut, struct daemon *daemon, struct logs *logs)
{
    *debut = (struct debut){daemon, logs, .review = alarm_new(daemon_loop(daemon), review, debut)};
    daemon_subscribe(daemon, on_effect, debut);
    review_soon(debut);
}

void debut_close(struct debut *debut)
{
    alarm_free(&debut->review);
}
