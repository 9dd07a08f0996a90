#include "daemon/pump/heirs.h"

#include "daemon/pump/internal.h"

static const char *state_file_of(const struct runner *runner)
{
    const struct section *section = runner->member->node->section;
    return runner->protocol == PROTOCOL_LIBRARY && section->messages ? section->messages->state
                                                                     : NULL;
}

void heirs_tell(const struct runner *ended)
{
    const char *file = state_file_of(ended);
    if (!file)
        return;
    size_t cursor = 0;
    for (struct runner *heir; (heir = table_next(&ended->member->pump->runners, &cursor));) {
        const char *other = state_file_of(heir);
        if (heir != ended && heir->stage == RUNNER_OPEN && heir->channel && other &&
            !strcmp(file, other))
            frames_send(heir->channel, &(struct wire_message){.type = MESSAGE_INHERIT});
    }
}
