/* What each key does in `top`. */
#include <curses.h>

#include "base/quantity.h"
#include "base/text.h"
#include "coppicectl/attach.h"
#include "coppicectl/top/top.h"

enum { ESCAPE = 27, DELETE = 127, CONTROL_L = 12, TYPED_MAX = 128 };

/* By name, since the rows may move before it is confirmed. */
static void propose(struct top *top, const char *verb, const struct row *row)
{
    free(top->proposed.name);
    top->proposed = (struct action){.verb = verb, .name = xstrdup(row->name)};
}

static void command(struct top *top, const char *verb, bool is_harmless)
{
    const struct row *row = model_selected(&top->model);
    if (!row)
        return;
    propose(top, verb, row);
    if (is_harmless)
        feed_act(top);
    else
        top->mode = MODE_CONFIRM;
}

/* With a step of 0, it asks for the size. */
static void scale(struct top *top, int step)
{
    const struct row *pool = model_selected(&top->model);
    if (pool && !item_is(pool->item, "pool"))
        pool = pool->parent;
    if (!pool || !item_is(pool->item, "pool")) {
        top_notify(top, STYLE_WARNING, "only a pool has a size; select one, or a routee");
        return;
    }
    /* Quick presses add up, though the rows do not show the last one yet. */
    const struct action *sent = &top->sent;
    bool is_ahead = sent->verb && !strcmp(sent->verb, "scale") && !strcmp(sent->name, pool->name);
    int64_t size = (is_ahead ? sent->size : reply_number(pool->item, "size")) + step;
    propose(top, "scale", pool);
    top->proposed.size = size;
    buf_clear(&top->typed);
    if (!step)
        top->mode = MODE_SIZE;
    else if (size > 0)
        feed_act(top);
    else
        top_notify(top, STYLE_WARNING, "- leaves one routee; = sets any size");
}

static void visit(struct top *top)
{
    const struct row *row = model_selected(&top->model);
    if (!row)
        return;
    const struct wire_target *target = &top->invocation->target;
    struct buf error = {0};
    struct client client = {.fd = wire_connect(target, &error)};
    if (client.fd >= 0) {
        endwin(); /* the next refresh takes the screen back */
        attach(&client, target, *row->name ? row->name : "all", &error);
    }
    if (error.length)
        top_notify(top, STYLE_BAD, "%s", buf_text(&error));
    buf_free(&error);
}

static bool navigate(struct top *top, int key)
{
    struct model *model = &top->model;
    long all = (long)model->shown.count;
    const struct {
        int key, letter;
        long rows;
    } moves[] = {{KEY_UP, 'k', -1},           {KEY_DOWN, 'j', 1},    {KEY_PPAGE, 'b', -top->page},
                 {KEY_NPAGE, ' ', top->page}, {KEY_HOME, 'g', -all}, {KEY_END, 'G', all}};
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        if (key == moves[i].key || key == moves[i].letter) {
            model_move(model, moves[i].rows);
            return true;
        }
    }
    return false;
}

static void rearrange_from_top(struct model *model)
{
    model_arrange(model);
    model->selected = 0;
}

static void browse(struct top *top, int key)
{
    struct model *model = &top->model;
    switch (key) {
    case KEY_LEFT:
    case 'h':
    case KEY_RIGHT:
    case 'l':
        model_fold(model, key == KEY_LEFT || key == 'h');
        break;
    case 'n':
        if (!model_find_trouble(model))
            top_notify(top, STYLE_GOOD, "nothing that is shown is down");
        break;
    case 'o':
        model->order = (model->order + 1) % ORDERS;
        rearrange_from_top(model);
        break;
    case '/':
        top->mode = MODE_FILTER;
        break;
    case '\n':
        top->is_zoomed = !top->is_zoomed;
        break;
    case ESCAPE:
        if (!top->is_zoomed)
            buf_clear(&model->filter);
        top->is_zoomed = false;
        model_arrange(model);
        break;
    case 's':
        command(top, "start", true);
        break;
    case 'x':
    case 'r':
        command(top, key == 'x' ? "stop" : "restart", false);
        break;
    case 'a':
        visit(top);
        break;
    case '+':
    case '-':
    case '=':
        scale(top, (key == '+') - (key == '-'));
        break;
    case '?':
        top->mode = MODE_HELP;
        break;
    case 'q':
        top->mode = MODE_QUIT;
        break;
    default:
        navigate(top, key);
    }
}

/* Enter keeps the text and Esc drops it; both end the typing. */
static void edit(struct top *top, struct buf *text, int key)
{
    if (key == ESCAPE)
        buf_clear(text);
    if (key == ESCAPE || key == '\n')
        top->mode = MODE_BROWSE;
    else if (key == KEY_BACKSPACE || key == DELETE || key == '\b')
        text->length = text->length ? text_fit(text->data, text->length, text->length - 1) : 0;
    else if (key >= ' ' && key <= UCHAR_MAX && text->length < TYPED_MAX)
        buf_putc(text, (char)key);
}

static void edit_filter(struct top *top, int key)
{
    if (key > UCHAR_MAX && navigate(top, key))
        return;
    struct model *model = &top->model;
    edit(top, &model->filter, key);
    model_arrange(model);
    /* The first match is selected, and not the group that is shown above it. */
    for (size_t i = model->shown.count; top->mode == MODE_FILTER && i-- > 0;) {
        const struct row *row = model->shown.items[i];
        if (!row->members || strcasestr(row->name, buf_text(&model->filter)))
            model->selected = i;
    }
}

static void edit_size(struct top *top, int key)
{
    edit(top, &top->typed, key);
    uint64_t size;
    if (key != '\n' || !top->typed.length)
        return;
    if (parse_count(buf_text(&top->typed), &size) && size <= INT32_MAX) {
        top->proposed.size = (int64_t)size;
        feed_act(top);
    } else {
        top_notify(top, STYLE_BAD, "\"%s\" is no size; type a number", buf_text(&top->typed));
    }
}

static void take_key(struct top *top, int key)
{
    top->notice_until = 0;
    switch (top->mode) {
    case MODE_BROWSE:
        browse(top, key);
        break;
    case MODE_HELP:
        top->mode = MODE_BROWSE;
        break;
    case MODE_FILTER:
        edit_filter(top, key);
        break;
    case MODE_CONFIRM:
        top->mode = MODE_BROWSE;
        if (key == 'y' || key == 'Y')
            feed_act(top);
        break;
    case MODE_SIZE:
        edit_size(top, key);
        break;
    case MODE_QUIT:
        break;
    }
}

void keys_take(struct top *top)
{
    for (int key; top->mode != MODE_QUIT && (key = getch()) != ERR;) {
        if (key == CONTROL_L)
            clearok(stdscr, true);
        else if (key != KEY_RESIZE)
            take_key(top, key == KEY_ENTER || key == '\r' ? '\n' : key);
    }
}
