/* The verbs that send messages, for a program's table. They go wherever `program.connect` leads. */
#ifndef CLI_SEND_H
#define CLI_SEND_H

#include "client/verb.h"

#define KEY_OPTION                                                                     \
    {                                                                                  \
        "key", 'k', "KEY", "what consistent_hash goes by, in place of the first field" \
    }
#define RAW_LINES_OPTION                                              \
    {                                                                 \
        "raw", 0, NULL, "keep carriage returns and a byte order mark" \
    }

#define RAW_MESSAGE_OPTION                                                        \
    {                                                                             \
        "raw", 0, NULL, "take no line break off stdin, and add none to the reply" \
    }
#define NULL_OPTION                                                       \
    {                                                                     \
        "null", '0', NULL, "a NUL ends each line, as from `find -print0`" \
    }
#define MAP_OPTIONS                                                                   \
    KEY_OPTION, RAW_LINES_OPTION, NULL_OPTION,                                        \
        {"journal", 0, "FILE", "keep the replies here, and send only what has none"}, \
        {"unordered", 0, NULL, "print each reply as it comes"},                       \
    {                                                                                 \
        "in-flight", 0, "N", "lines sent ahead of the oldest unanswered one (8192)"   \
    }

int run_call(struct invocation *invocation);
int run_cast(struct invocation *invocation);
int run_broadcast(struct invocation *invocation);
int run_map(struct invocation *invocation);

#endif
