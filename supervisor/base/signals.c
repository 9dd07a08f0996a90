#include "base/signals.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NAMED(name) [SIG##name] = #name

static const char *const names[NSIG] = {
    NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),  NAMED(TRAP),   NAMED(ABRT), NAMED(BUS),
    NAMED(FPE),  NAMED(KILL),   NAMED(USR1), NAMED(SEGV), NAMED(USR2),   NAMED(PIPE), NAMED(ALRM),
    NAMED(TERM), NAMED(STKFLT), NAMED(CHLD), NAMED(CONT), NAMED(STOP),   NAMED(TSTP), NAMED(TTIN),
    NAMED(TTOU), NAMED(URG),    NAMED(XCPU), NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),
    NAMED(POLL), NAMED(PWR),    NAMED(SYS),
};

int signal_from_name(const char *text)
{
    if (*text >= '0' && *text <= '9') {
        char *end = NULL;
        long number = strtol(text, &end, 10);
        return !*end && number < NSIG ? (int)number : 0;
    }
    if (!strncasecmp(text, "SIG", 3))
        text += 3;
    for (int number = 1; number < NSIG; number++) {
        const char *name = names[number];
        if (name && !strcasecmp(text, name))
            return number;
    }
    return 0;
}

const char *signal_name(int number)
{
    static _Thread_local char digits[12];
    const char *name = number > 0 && number < NSIG ? names[number] : NULL;
    if (name)
        return name;
    snprintf(digits, sizeof digits, "%d", number);
    return digits;
}
