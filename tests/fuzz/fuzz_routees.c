/* Message frames and `serve` lines going in; `lines`, `tagged` and `library` replies coming out. */
#include "fuzz/script.h"

#define POOL(name) "[pool:" name "]\ncommand = /bin/true\nlog = none\nbackoff = 0\n"
#define LASTING                                                                                                                                                             \
    POOL("lines")                                                                                                                                                           \
    "routing = balancing\nwindow = 2\nmailbox = 2\nserve = unix:serve.sock\n" POOL(                                                                                         \
        "tagged") "routing = scatter_gather\nprotocol = tagged\nsize = 2\nwindow = 3\n" POOL("key"                                                                          \
                                                                                             "ed") "routing = consistent_hash\nprotocol = library\nsize = 2\nretries = 1\n" \
                                                                                                   "[worker:solo]\ncommand = /bin/true\nlog = none\nprotocol = lines\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    script_play(LASTING "[router:any]\nroutees = solo tagged\nrouting = smallest_mailbox\n",
                LASTING "window = 2\n", (struct bytes){(const char *)data, size});
    return 0;
}
