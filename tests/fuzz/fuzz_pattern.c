/* The REGEX of `ready = log:REGEX` on the first line, and a worker's output on the rest. */
#include <regex.h>

#include "base/text.h"
#include "daemon/log/pattern.h"
#include "fuzz/fuzz.h"
#include "spec/expression.h"

/* What the config accepts, the daemon compiles, and matches as a plain search would. */
static void check_matches(const char *expression, struct bytes output)
{
    regex_t reference;
    struct pattern *pattern = pattern_create(expression);
    REQUIRE_OF(pattern && !regcomp(&reference, expression, REG_EXTENDED | REG_NOSUB), expression);
    while (output.size) {
        struct bytes line = cut(&output, "\n");
        struct buf whole = {0}, plain = {0};
        buf_append_line(&whole, line);
        text_plain(&plain, line.data, line.size);
        struct lines lines = {.text = whole.data, .size = whole.length};
        REQUIRE_OF(pattern_matches_lines(pattern, &lines) ==
                       !regexec(&reference, buf_text(&plain), 0, NULL, 0),
                   expression);
        buf_free(&whole);
        buf_free(&plain);
    }
    regfree(&reference);
    pattern_free(pattern);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size}, first = cut(&input, "\n");
    char *written = xstrndup(first.data, first.size);
    struct buf expression = {0}, error = {0};
    if (expression_translate(written, &expression, &error))
        check_matches(buf_text(&expression), input);
    buf_free(&expression);
    buf_free(&error);
    free(written);
    return 0;
}
