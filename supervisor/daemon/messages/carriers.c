#include "daemon/messages/carriers.h"

#include "spec/function.h"

#define EMBED(symbol, file)                                                          \
    __asm__(".pushsection .rodata\n" #symbol ":\n.ascii \"" CARRIER_VARIABLE "=\"\n" \
            ".incbin \"" file "\"\n.byte 0\n.popsection");                           \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(python_carrier, "workers/python/coppice.py");
EMBED(node_carrier, "workers/node/coppice.js");

char *const *carrier_environment(const char *function)
{
    static char *const python[] = {(char *)python_carrier, NULL};
    static char *const node[] = {(char *)node_carrier, NULL};
    return function_language(function) == LANGUAGE_PYTHON ? python : node;
}
