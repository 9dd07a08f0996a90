/* Behind a pipe most programs hold their output back, and a routee that does so never replies. */
#include <unistd.h>

#include "daemon/pump/internal.h"
#include "os/activity.h"

/* Where distributions keep the library behind stdbuf(1). */
static const char *const stdbuf_libraries[] = {
    "/usr/libexec/coreutils/libstdbuf.so",
    "/usr/lib/coreutils/libstdbuf.so",
    "/usr/lib/x86_64-linux-gnu/coreutils/libstdbuf.so",
    "/usr/lib/aarch64-linux-gnu/coreutils/libstdbuf.so",
};

static void add_to(struct pump *pump, const char *variable, const char *separator,
                   const char *value)
{
    const char *inherited = getenv(variable);
    bool has_value = inherited && *inherited;
    VEC_PUSH(&pump->cures, xasprintf("%s=%s%s%s", variable, has_value ? inherited : "",
                                     has_value ? separator : "", value));
}

char *const *cures_environment(struct pump *pump)
{
    if (pump->cures.count > 0)
        return pump->cures.items;
    VEC_PUSH(&pump->cures, xstrdup("PYTHONUNBUFFERED=1"));
    /* Perl puts `use` before it, and runs the rest: `use 5; $| = 1`. */
    add_to(pump, "PERL5OPT", " ", "-M5;$|=1");
    for (size_t i = 0; i < COUNT_OF(stdbuf_libraries); i++) {
        if (access(stdbuf_libraries[i], R_OK) == 0) {
            VEC_PUSH(&pump->cures, xstrdup("_STDBUF_O=L"));
            add_to(pump, "LD_PRELOAD", ":", stdbuf_libraries[i]);
            /* Or a routee built with AddressSanitizer refuses to start after that library. */
            add_to(pump, "ASAN_OPTIONS", ":", "verify_asan_link_order=0");
            break;
        }
    }
    VEC_PUSH(&pump->cures, NULL);
    return pump->cures.items;
}

bool cures_advise(struct runner *runner)
{
    if (family_activity(runner->pid) == ACTIVITY_RUNNING)
        return false;
    char *advice = xasprintf(
        "%s took its first message and is asleep without a reply. Unless it is just slow, it is "
        "buffering: make it flush after each line%s (mawk needs `-W interactive`)",
        runner->member->node->name,
        runner->protocol == PROTOCOL_TAGGED ? ", and start each reply with the id and a tab" : "");
    uint64_t id;
    struct peer *peer = port_oldest_sender(runner->port, &id);
    if (peer && peer->kind == PEER_CLIENT)
        frames_send(peer, &(struct wire_message){
                              .type = MESSAGE_NOTICE, .id = id, .body = bytes_of(advice)});
    else
        notice("%s", advice);
    free(advice);
    return true;
}
