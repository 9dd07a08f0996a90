/* A cron expression on the first line, and on the rest a zone: a rule, or a file with escapes. */
#include "base/cron.h"
#include "fuzz/fuzz.h"

static bool read_zone(struct bytes written, zone_spans *spans)
{
    struct buf text = {0};
    unescape(&text, written);
    char *file = exact_copy(bytes_in(&text));
    bool is_good = zone_read_file((struct bytes){file, text.length}, spans);
    if (!is_good) {
        spans->count = 0;
        is_good = zone_read_rule(buf_text(&text), spans);
    }
    free(file);
    buf_free(&text);
    return is_good;
}

/* Each turn is later than the last, and can be shown. */
static void check_turns(const struct cron *cron, const struct zone *zone, int64_t after)
{
    struct buf shown = {0};
    for (int count = 0; count < 3; count++) {
        int64_t turn = cron_next(cron, zone, after);
        REQUIRE(turn > after);
        zone_format(zone, turn, &shown);
        after = turn;
    }
    buf_free(&shown);
}

static void check_zone(const struct cron *cron, const struct zone *zone)
{
    enum { EARLIEST = 1000000000, LATEST = 2000000000, CHANGES_TRIED = 4 };
    REQUIRE(zone->count && zone->spans[0].from == INT64_MIN);
    check_turns(cron, zone, EARLIEST);
    for (size_t i = 1, tried = 0; i < zone->count; i++) {
        int64_t change = zone->spans[i].from;
        REQUIRE(change > zone->spans[i - 1].from && zone_span_at(zone, change) == &zone->spans[i]);
        if (change > EARLIEST && change < LATEST && tried++ < CHANGES_TRIED)
            check_turns(cron, zone, change - 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size}, first = cut(&input, "\n");
    char *expression = xstrndup(first.data, first.size);
    struct buf error = {0};
    struct cron cron;
    zone_spans spans = {0};
    bool has_cron = cron_parse(expression, &cron, &error);
    REQUIRE_OF(has_cron == !error.length, expression);
    if (read_zone(input, &spans) && has_cron)
        check_zone(&cron, &(struct zone){"fuzzed", spans.items, spans.count});
    VEC_FREE(&spans);
    buf_free(&error);
    free(expression);
    return 0;
}
