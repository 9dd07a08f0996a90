/* The verbs that send messages: call, cast, broadcast and map. */
#include "client/send.h"

static const struct verb verbs[] = {
    {.name = "call",
     .arguments = "NAME [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_REPORTS,
     .summary = "Send a message and print its reply",
     .help = "NAME is a pool, a router, a routee, or a worker with a `protocol`. The message is\n"
             "the words after it, or else all of stdin. It waits for a routee that is\n"
             "restarting, and fails at once for one that is stopped.\n",
     .options = {KEY_OPTION, RAW_MESSAGE_OPTION},
     .run = run_call},
    {.name = "cast",
     .arguments = "NAME [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .summary = "Send a message without waiting for its reply",
     .help = "Returns once the message is on disk. With no MESSAGE, each line of stdin is\n"
             "one. What fails after that is found with `dead-letters`.\n",
     .options = {KEY_OPTION, RAW_LINES_OPTION, NULL_OPTION},
     .run = run_cast},
    {.name = "broadcast",
     .arguments = "NAME [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_REPORTS,
     .summary = "Send a message to every routee",
     .help = "Prints each routee's name, a tab and its reply. Exits 1 if any failed.\n",
     .run = run_broadcast},
    {.name = "map",
     .arguments = "NAME",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_REPORTS,
     .summary = "Send each line of stdin, and print the replies in order",
     .help = "A line that fails is named on stderr and gets an empty line as its reply; the\n"
             "rest carry on, and the exit code is 1. A terminal shows the progress.\n",
     .options = {MAP_OPTIONS},
     .run = run_map},
};

VERB_AREA(30, "Sending messages", "docs/pools.md", verbs)
