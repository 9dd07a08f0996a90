#include "coppicectl/top/model.h"

#include "wire/client.h"

static double messages_ended(const json_t *item)
{
    const json_t *messages = json_object_get(item, "messages"), *own = messages ? messages : item;
    return json_object_get(own, "replied") ? reply_real(own, "replied") + reply_real(own, "failed")
                                           : NO_FIGURE;
}

static double per_second(double now, double before, double seconds)
{
    return before >= 0 && now >= before && seconds > 0 ? (now - before) / seconds : NO_FIGURE;
}

static void measure(struct row *row, const struct row *before, double seconds)
{
    row->down = reply_flag(row->item, "down");
    row->flapping = reply_flag(row->item, "flapping");
    row->cpu_percent = row->memory_bytes = row->rate = NO_FIGURE;
    if (reply_number(row->item, "processes"))
        row->memory_bytes = reply_real(row->item, "memory_bytes");
    if (!before)
        return;
    row->rate = per_second(messages_ended(row->item), messages_ended(before->item), seconds);
    memcpy(row->history, before->history + 1, sizeof row->history - sizeof *row->history);
    if (!json_object_get(before->item, "cpu_seconds"))
        return;
    double percent = per_second(100 * reply_real(row->item, "cpu_seconds"),
                                100 * reply_real(before->item, "cpu_seconds"), seconds);
    if (percent > 0 || row->memory_bytes >= 0)
        row->cpu_percent = percent;
}

static void add_figure(double *sum, double figure)
{
    if (figure >= 0)
        *sum = (*sum > 0 ? *sum : 0) + figure;
}

static void sum_up(struct model *model)
{
    model->total = (struct row){.cpu_percent = NO_FIGURE, .memory_bytes = NO_FIGURE};
    for (size_t i = model->snapshot.nodes.count; i-- > 0;) {
        struct row *row = &model->rows[i], *sum = row->parent ? row->parent : &model->total;
        row->history[HISTORY_LENGTH - 1] = (float)row->cpu_percent;
        add_figure(&sum->cpu_percent, row->cpu_percent);
        add_figure(&sum->memory_bytes, row->memory_bytes);
        sum->down += row->down;
        sum->flapping += row->flapping;
        sum->members++;
    }
}

bool model_is_folded(const struct model *model, const struct row *row)
{
    return row->members && !model->filter.length && json_object_get(model->folded, row->name);
}

static double sort_key(const struct row *row, enum order order)
{
    return order == ORDER_CPU      ? row->cpu_percent
           : order == ORDER_MEMORY ? row->memory_bytes
                                   : reply_real(row->item, "restarts");
}

static int by_order(const void *left, const void *right, void *order)
{
    const struct row *one = *(struct row *const *)left, *other = *(struct row *const *)right;
    double difference = sort_key(other, *(enum order *)order) - sort_key(one, *(enum order *)order);
    if (difference == 0)
        return one < other ? -1 : 1;
    return difference < 0 ? -1 : 1;
}

/* A row matches through its own name or state, or the name of a group above it. */
static bool matches(const struct row *row, const char *filter)
{
    if (strcmp(reply_text(row->item, "state"), filter) == 0)
        return true;
    while (row && !strcasestr(row->name, filter))
        row = row->parent;
    return row != NULL;
}

static void mark_shown(struct model *model)
{
    size_t count = model->snapshot.nodes.count;
    for (size_t i = 0; i < count; i++)
        model->rows[i].has_shown_member = false;
    model->total.has_shown_member = false;
    for (size_t i = count; i-- > 0;) {
        struct row *row = &model->rows[i], *parent = row->parent ? row->parent : &model->total;
        row->is_shown = row->has_shown_member || matches(row, buf_text(&model->filter));
        row->has_later_sibling = parent->has_shown_member;
        parent->has_shown_member |= row->is_shown;
    }
    for (size_t i = 0; i < count; i++) {
        struct row *row = &model->rows[i];
        if (model->order != ORDER_TREE)
            row->is_shown &= item_is(row->item, "process");
        else if (row->parent)
            row->is_shown &= row->parent->is_shown && !model_is_folded(model, row->parent);
    }
}

static void arrange_around(struct model *model, const struct row *selected)
{
    mark_shown(model);
    model->shown.count = 0;
    for (size_t i = 0; i < model->snapshot.nodes.count; i++) {
        if (model->rows[i].is_shown)
            VEC_PUSH(&model->shown, &model->rows[i]);
    }
    if (model->order != ORDER_TREE && model->shown.count)
        qsort_r(model->shown.items, model->shown.count, sizeof *model->shown.items, by_order,
                &model->order);
    for (size_t i = 0; i < model->shown.count; i++) {
        if (model->shown.items[i] == selected)
            model->selected = i;
    }
    model_move(model, 0);
}

void model_arrange(struct model *model)
{
    arrange_around(model, model_selected(model));
}

static void free_rows(struct model *model)
{
    snapshot_free(&model->snapshot);
    table_free(&model->by_name);
    free(model->rows);
}

void model_update(struct model *model, struct snapshot *snapshot)
{
    struct model old = *model;
    const struct row *selected = model_selected(model);
    model->snapshot = *snapshot;
    *snapshot = (struct snapshot){0};
    model->rows = xcalloc(model->snapshot.nodes.count, sizeof *model->rows);
    model->by_name = (struct table){0};
    model->has_messages = false;
    double seconds = (reply_real(model->snapshot.sample, "clock_ms") -
                      reply_real(old.snapshot.sample, "clock_ms")) /
                     1000;
    for (size_t i = 0; i < model->snapshot.nodes.count; i++) {
        struct row *row = &model->rows[i];
        row->item = model->snapshot.nodes.items[i];
        row->name = reply_text(row->item, "name");
        row->parent = table_get_name(&model->by_name, reply_text(row->item, "group"));
        row->depth = row->parent ? row->parent->depth + 1 : 0;
        table_put_name(&model->by_name, row->name, row);
        measure(row, table_get_name(&old.by_name, row->name), seconds);
        model->has_messages |= json_object_get(row->item, "queued") != NULL;
    }
    sum_up(model);
    arrange_around(model, selected ? table_get_name(&model->by_name, selected->name) : NULL);
    free_rows(&old);
}

void model_free(struct model *model)
{
    free_rows(model);
    buf_free(&model->filter);
    json_decref(model->folded);
    VEC_FREE(&model->shown);
}

struct row *model_selected(const struct model *model)
{
    return model->selected < model->shown.count ? model->shown.items[model->selected] : NULL;
}

void model_move(struct model *model, long rows)
{
    long place = (long)model->selected + rows, last = (long)model->shown.count - 1;
    place = place > last ? last : place;
    model->selected = place < 0 ? 0 : (size_t)place;
}

bool model_find_trouble(struct model *model)
{
    for (size_t step = 1; step <= model->shown.count; step++) {
        size_t place = (model->selected + step) % model->shown.count;
        const struct row *row = model->shown.items[place];
        if ((row->down || row->flapping) && (!row->members || model_is_folded(model, row))) {
            model->selected = place;
            return true;
        }
    }
    return false;
}

void model_fold(struct model *model, bool is_folded)
{
    const struct row *row = model_selected(model);
    if (!row || model->order != ORDER_TREE)
        return;
    if (!model->folded)
        model->folded = json_object();
    if (!is_folded)
        json_object_del(model->folded, row->name);
    else if (row->members && !model_is_folded(model, row))
        json_object_set_new(model->folded, row->name, json_true());
    else if (row->parent)
        row = row->parent;
    arrange_around(model, row);
}
