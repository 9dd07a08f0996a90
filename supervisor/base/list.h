/* An intrusive circular list. The same struct is the head and each entry. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <stdbool.h>

#include "base/alloc.h"

struct list {
    struct list *prev, *next;
};

static inline void list_init(struct list *list)
{
    list->prev = list->next = list;
}

/* For an entry: it is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *head, struct list *entry)
{
    entry->prev = head->prev;
    entry->next = head;
    head->prev->next = entry;
    head->prev = entry;
}

/* An entry that is in a list already stays where it is. */
static inline void list_append_once(struct list *head, struct list *entry)
{
    if (list_is_empty(entry))
        list_append(head, entry);
}

/* Harmless on an entry that is in no list. */
static inline void list_remove(struct list *entry)
{
    entry->prev->next = entry->next;
    entry->next->prev = entry->prev;
    list_init(entry);
}

/* The body may remove `it`, but no other entry. */
#define LIST_EACH(it, head)                                                          \
    for (struct list * (it) = (head)->next, *it##_next = (it)->next; (it) != (head); \
         (it) = it##_next, it##_next = (it)->next)

#endif
