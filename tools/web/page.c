/* The page: one document, with the style and the scripts of page/ inside it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "web/routes.h"

#define FILE_OF(name) ".incbin \"tools/web/page/" name "\"\n"
#define EMBED(symbol, files)                                                      \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_markup, FILE_OF("index.html"));
EMBED(page_style, FILE_OF("style.css"));
/* They share one scope, and only the last one runs anything. */
EMBED(page_script,
      FILE_OF("dom.js") FILE_OF("words.js") FILE_OF("daemon.js") FILE_OF("model.js")
          FILE_OF("history.js") FILE_OF("wires.js") FILE_OF("tree.js") FILE_OF("stories.js")
              FILE_OF("timeline.js") FILE_OF("incidents.js") FILE_OF("trouble.js")
                  FILE_OF("pools.js") FILE_OF("detail.js") FILE_OF("main.js"));

/* Copies `markup` through an opening tag, adds `content`, and returns what is left. */
static const char *fill(struct buf *page, const char *markup, const char *tag, const char *nonce,
                        const char *content)
{
    const char *rest = strstr(markup, tag) + strlen(tag);
    buf_append(page, markup, (size_t)(rest - 1 - markup));
    buf_printf(page, " nonce=\"%s\">%s", nonce, content);
    return rest;
}

enum MHD_Result serve_page(const struct exchange *exchange)
{
    uint64_t random[2];
    char nonce[2 * sizeof random + 1];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return MHD_NO;
    snprintf(nonce, sizeof nonce, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);

    struct buf page = {0};
    const char *rest = fill(&page, page_markup, "<style>", nonce, page_style);
    rest = fill(&page, rest, "<script type=\"module\">", nonce, page_script);
    buf_puts(&page, rest);

    struct MHD_Response *response = response_of(&page);
    char *policy = xasprintf("default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; "
                             "connect-src 'self'; img-src data:; base-uri 'none'; "
                             "form-action 'none'; frame-ancestors 'none'; "
                             "require-trusted-types-for 'script'; trusted-types 'none'",
                             nonce, nonce);
    if (response)
        MHD_add_response_header(response, "Content-Security-Policy", policy);
    free(policy);
    return exchange_respond(exchange, MHD_HTTP_OK, "text/html; charset=utf-8", response);
}
