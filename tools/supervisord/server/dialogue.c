#include "supervisord/server/dialogue.h"

#include <stdlib.h>

#include "base/text.h"

#define READY "READY\n"
#define RESULT "RESULT "

static enum utterance move_on(struct dialogue *dialogue, enum dialogue_stage stage,
                              enum utterance said)
{
    dialogue->stage = stage;
    dialogue->length = 0;
    return said;
}

static enum utterance end_result(struct dialogue *dialogue)
{
    bool is_ok = dialogue->length == strlen("OK") && !memcmp(dialogue->line, "OK", strlen("OK"));
    return move_on(dialogue, DIALOGUE_ACKNOWLEDGED, is_ok ? SAID_OK : SAID_FAIL);
}

static enum utterance begin_result(struct dialogue *dialogue)
{
    dialogue->line[dialogue->length] = '\0';
    const char *digits = dialogue->line + strlen(RESULT);
    char *end = NULL;
    long long size = text_starts_with(dialogue->line, RESULT) ? strtoll(digits, &end, 10) : -1;
    if (size < 0 || end == digits || end[strspn(end, " \t\r\n")])
        return move_on(dialogue, DIALOGUE_BROKEN, SAID_NONSENSE);
    dialogue->left = (uint64_t)size;
    move_on(dialogue, DIALOGUE_IN_RESULT, SAID_NOTHING);
    return size ? SAID_NOTHING : end_result(dialogue);
}

static enum utterance hear_byte(struct dialogue *dialogue, char byte)
{
    bool has_room = dialogue->length < sizeof dialogue->line - 1;
    if (has_room)
        dialogue->line[dialogue->length++] = byte;
    switch (dialogue->stage) {
    case DIALOGUE_ACKNOWLEDGED:
        if (byte != READY[dialogue->length - 1])
            break;
        return byte == '\n' ? move_on(dialogue, DIALOGUE_READY, SAID_READY) : SAID_NOTHING;
    case DIALOGUE_READY:
        break;
    case DIALOGUE_BUSY:
        if (!has_room)
            break;
        return byte == '\n' ? begin_result(dialogue) : SAID_NOTHING;
    case DIALOGUE_IN_RESULT:
        return --dialogue->left ? SAID_NOTHING : end_result(dialogue);
    case DIALOGUE_BROKEN:
        return SAID_NOTHING;
    }
    return move_on(dialogue, DIALOGUE_BROKEN, SAID_NONSENSE);
}

enum utterance dialogue_hear(struct dialogue *dialogue, struct bytes *input)
{
    enum utterance said = SAID_NOTHING;
    for (; input->size && said == SAID_NOTHING; input->data++, input->size--)
        said = hear_byte(dialogue, *input->data);
    return said;
}
