#include "daemon/messages/ledger.h"

#include <sys/mman.h>
#include <unistd.h>

#include "daemon/kept.h"

enum { PAGE_BYTES = 4096, PAGE_ENTRIES = PAGE_BYTES / sizeof(struct ledger_entry) };

#define PAGE_NAME "ledger 1 page %zu"

/* A page that cannot be shared, as under `ulimit -f 0`, only means restarts after a crash. */
static struct ledger_page open_page(size_t index)
{
    int fd = kept_take(NULL, PAGE_NAME, index);
    if (fd < 0 && (fd = memfd_create("coppice-ledger", MFD_CLOEXEC)) >= 0 &&
        ftruncate(fd, PAGE_BYTES) == 0)
        kept_hold(fd, 0, PAGE_NAME, index);
    void *entries = lseek(fd, 0, SEEK_END) == PAGE_BYTES
                        ? mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                        : MAP_FAILED;
    if (entries != MAP_FAILED)
        return (struct ledger_page){entries, fd};
    kept_close(&fd);
    return (struct ledger_page){xcalloc(1, PAGE_BYTES), -1};
}

struct ledger_entry *ledger_entry(struct ledger *ledger, size_t number)
{
    size_t index = number / PAGE_ENTRIES;
    while (ledger->pages.count <= index) {
        struct ledger_page page = open_page(ledger->pages.count);
        for (size_t i = 0; i < PAGE_ENTRIES; i++)
            page.entries[i].launch = tree_launch(ledger->tree, page.entries[i].launch).number;
        VEC_PUSH(&ledger->pages, page);
    }
    return &ledger->pages.items[index].entries[number % PAGE_ENTRIES];
}

size_t ledger_find_free(struct ledger *ledger)
{
    while (ledger_entry(ledger, ledger->first_free)->launch)
        ledger->first_free++;
    return ledger->first_free;
}

void ledger_release(struct ledger *ledger, size_t number)
{
    ledger_entry(ledger, number)->launch = 0;
    if (number < ledger->first_free)
        ledger->first_free = number;
}

void ledger_close(struct ledger *ledger)
{
    VEC_EACH (page, &ledger->pages) {
        if (page->fd < 0)
            free(page->entries);
        else
            munmap(page->entries, PAGE_BYTES);
        kept_close(&page->fd);
    }
    VEC_FREE(&ledger->pages);
}
