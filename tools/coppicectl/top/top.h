/* `coppicectl top`: the state that its files share. */
#ifndef COPPICECTL_TOP_TOP_H
#define COPPICECTL_TOP_TOP_H

#include "coppicectl/exchange.h"
#include "coppicectl/top/line.h"
#include "coppicectl/top/model.h"
#include "coppicectl/top/paint.h"

enum line_use { LINE_TREE, LINE_DETAIL, LINE_COMMAND, LINE_USES };

/* What a key now means. */
enum mode { MODE_BROWSE, MODE_HELP, MODE_FILTER, MODE_CONFIRM, MODE_SIZE, MODE_QUIT };

/* What `why` and `logs` say of one node. */
struct detail {
    char *name;
    json_t *why, *log;
};

/* An order to the daemon. */
struct action {
    const char *verb;
    char *name;
    int64_t size; /* for scale */
};

struct top {
    struct invocation *invocation;
    struct line lines[LINE_USES];
    uint64_t interval_ms;

    struct model model;
    struct snapshot arriving;
    uint64_t asked_at, due_at; /* of the tree */
    struct buf trouble;        /* why the rows are stale, if they are */
    struct detail detail, arriving_detail;
    bool is_detail_due;

    enum mode mode;
    bool is_zoomed;
    size_t scroll; /* the first row on screen */
    int page;      /* rows on screen */
    struct buf typed;
    struct action proposed, sent;
    uint64_t answered_at; /* of the one that was sent */
    struct buf notice;
    enum style notice_style;
    uint64_t notice_until;
};

/* feed.c */

/* Asks for whatever is due, and returns when more will be. */
uint64_t feed_ask(struct top *top, uint64_t now);
/* Sends the proposed action. */
void feed_act(struct top *top);
void feed_free(struct top *top);
void top_notify(struct top *top, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);

/* keys.c */

/* Acts on every key that has been typed. */
void keys_take(struct top *top);

/* draw.c, table.c and pane.c */

void draw_screen(struct top *top);
/* The width at which the table has every column, with a short note. */
int table_ample_width(const struct model *model);
void draw_table(struct top *top, struct area area);
/* Returns the line of the rule above the log, or 0. */
int draw_pane(const struct top *top, struct area area);

#endif
