/*
 * All that a load asks of the machine, with the answers. From these a new supervisor loads the
 * same config, whatever has become of the files. One load at a time is transcribed.
 */
#ifndef SPEC_TRANSCRIPT_H
#define SPEC_TRANSCRIPT_H

#include "base/bytes.h"

/* Appends the answer. If it returns false, what it appended is why there is none. */
typedef bool question(const char *subject, struct buf *answer);

/* Questions that `earlier` has are answered from it. It is borrowed, and may be empty. */
void transcript_begin(struct bytes earlier);
/* Outside a load it just asks. */
bool transcript_ask(const char *topic, question *ask, const char *subject, struct buf *answer);
/* What an earlier transcript was given by transcript_put_note(); it lasts until the end. */
struct bytes transcript_note(const char *topic);
/* Adds to a finished transcript. It takes the place of any note on that topic. */
void transcript_put_note(struct buf *transcript, const char *topic, struct bytes note);
/* Appends records of base/record.h. */
void transcript_end(struct buf *out);

#endif
