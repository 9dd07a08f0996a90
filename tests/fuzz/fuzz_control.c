/* Control frames and every verb, against a tree whose workers log and crash. */
#include "fuzz/script.h"

#define WORKER(name) "[worker:" name "]\ncommand = /bin/true\n"
#define LASTING                                                                           \
    WORKER("db")                                                                          \
    "log = none\n"                                                                        \
    "[group:app]\nstrategy = rest_for_one\nmax_restarts = 2\nbackoff = 0\n" WORKER(       \
        "web") "group = app\nrequires = db\nready = log:^up [0-9]+$\nlog_format = json\n" \
               "[pool:jobs]\ncommand = /bin/true\nprotocol = lines\nwindow = 2\n"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    script_play(LASTING "size = 2\n" WORKER("mail") "links = web\n",
                LASTING "size = 1\nenv = A=1\n" WORKER("once") "ready = exit\n",
                (struct bytes){(const char *)data, size});
    return 0;
}
