/* Message frames and `serve` lines going in; `lines`, `tagged` and `library` replies coming out. */
#include "fuzz/script.h"

#define RUNS "command = /bin/true\nlog = none\nbackoff = 0\n"
/* clang-format off */
#define LASTING \
    "[pool:lines]\n" RUNS "protocol = lines\nrouting = balancing\nwindow = 2\nmailbox = 2\n" \
    "serve = unix:serve.sock\n" \
    "[pool:tagged]\n" RUNS "protocol = tagged\nrouting = scatter_gather\nsize = 2\nwindow = 3\n" \
    "[pool:keyed]\n" RUNS "protocol = library\nrouting = consistent_hash\nsize = 2\nretries = 1\n" \
    "[worker:solo]\n" RUNS "protocol = lines\n"
/* clang-format on */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    script_play(LASTING "[router:any]\nroutees = solo tagged\nrouting = smallest_mailbox\n",
                LASTING "window = 2\n", (struct bytes){(const char *)data, size});
    return 0;
}
