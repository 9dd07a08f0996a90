/* What other programs tell Coppice in few words: sd_notify, an HTTP status, /proc/PID/stat. */
#include "daemon/launch/probe.h"
#include "fuzz/fuzz.h"
#include "os/notify.h"
#include "os/proc.h"

static bool has_line(struct bytes rest, const char *wanted)
{
    while (rest.size) {
        struct bytes line = cut(&rest, "\n");
        for (size_t at = 0, length; at < line.size; at += length + 1) {
            length = strnlen(line.data + at, line.size - at);
            if (length == strlen(wanted) && !memcmp(line.data + at, wanted, length))
                return true;
        }
    }
    return false;
}

static void check_notify(struct bytes input)
{
    struct notification heard = notify_parse(input.data, input.size);
    REQUIRE(heard.is_ready == has_line(input, "READY=1"));
    REQUIRE(heard.is_alive == has_line(input, "WATCHDOG=1"));
    REQUIRE(heard.is_hung == has_line(input, "WATCHDOG=trigger"));
    if (!heard.status)
        return;
    REQUIRE(heard.status > input.data);
    REQUIRE(heard.status + heard.status_length <= input.data + input.size);
    REQUIRE(!memchr(heard.status, '\n', heard.status_length));
}

/* However the answer is cut into packets, the verdict is the same. */
static void check_http(struct bytes input)
{
    int verdict = http_status(input.data, input.size);
    REQUIRE(verdict >= -1 && verdict <= 999);
    for (size_t size = 0; size < input.size; size++) {
        int early = http_status(input.data, size);
        REQUIRE(early == 0 || early == verdict);
    }
}

/* A process chooses its own name, and must not be able to pass for another's child with it. */
static void check_stat(struct bytes input)
{
    struct process process;
    char *text = xstrndup(input.data, input.size);
    if (proc_parse_stat(text, &process))
        REQUIRE(process.state == strrchr(text, ')')[2]);
    char *line = xasprintf(
        "71 (%.15s) S 72 73 74 0 -1 0 0 0 0 0 0 0 0 0 20 0 2 0 75 0 0 0 0 0 0 0 0 0 0 0 0\n", text);
    REQUIRE(proc_parse_stat(line, &process));
    REQUIRE(process.pid == 71 && process.parent == 72 && process.group == 73);
    REQUIRE(process.state == 'S' && process.started == 75);
    free(line);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    check_notify(input);
    check_http(input);
    check_stat(input);
    return 0;
}
