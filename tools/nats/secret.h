/* Files that hold secrets. No complaint names one's path, which may be the secret, by mistake. */
#ifndef NATS_SECRET_H
#define NATS_SECRET_H

#include <nats/nats.h>

/* Its first line, which the caller frees; or null, with errno set. */
char *secret_line(const char *path);

/* Logs in with a user's JWT and seed, read anew each time. Returns an outcome, having complained.
 */
int secret_use_creds(const char *path, natsOptions *options);

/* Whether this thread has given up a login since it last asked, only to get another nonce. */
bool secret_take_declined_nonce(void);

#endif
