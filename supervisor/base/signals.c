#include "base/signals.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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
        const char *name = sigabbrev_np(number);
        if (name && !strcasecmp(text, name))
            return number;
    }
    return 0;
}

const char *signal_name(int number)
{
    static _Thread_local char digits[12];
    const char *name = sigabbrev_np(number);
    if (name)
        return name;
    snprintf(digits, sizeof digits, "%d", number);
    return digits;
}
