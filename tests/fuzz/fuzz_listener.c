/* What an event listener prints. It is sent an event whenever it is ready, but not before a `|`. */
#include "fuzz/fuzz.h"
#include "supervisord/server/dialogue.h"

/* Appends a letter for each thing that was said. */
static void listen_to(struct bytes input, size_t piece_size, struct buf *heard)
{
    struct dialogue dialogue = {0};
    bool has_event = false;
    while (input.size) {
        for (struct bytes turn = cut(&input, "|"); turn.size;) {
            struct bytes piece = {turn.data, turn.size < piece_size ? turn.size : piece_size};
            enum utterance said = dialogue_hear(&dialogue, &piece);
            REQUIRE(piece.data > turn.data && (said != SAID_NOTHING || !piece.size));
            turn = (struct bytes){piece.data, turn.size - (size_t)(piece.data - turn.data)};
            if (said == SAID_NOTHING)
                continue;
            REQUIRE(!heard->length || heard->data[heard->length - 1] != '0' + SAID_NONSENSE);
            REQUIRE(said == SAID_NONSENSE || has_event == (said != SAID_READY));
            has_event = false;
            buf_putc(heard, (char)('0' + said));
        }
        if (dialogue.stage == DIALOGUE_READY) {
            dialogue.stage = DIALOGUE_BUSY;
            has_event = true;
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct buf whole = {0}, bytewise = {0};
    listen_to(input, SIZE_MAX, &whole);
    listen_to(input, 1, &bytewise);
    REQUIRE(!strcmp(buf_text(&whole), buf_text(&bytewise)));
    if (strchr(buf_text(&whole), '0' + SAID_OK))
        REQUIRE(memmem(data, size, "K", 1));
    buf_free(&whole);
    buf_free(&bytewise);
    return 0;
}
