#include "nats/secret.h"

#include <errno.h>

#include "base/bytes.h"
#include "base/fd.h"
#include "client/verb.h"

#define JWT_HEADING "BEGIN NATS USER JWT"
#define SEED_HEADING "BEGIN USER NKEY SEED"
#define WHITE_SPACE " \t\r\n"

enum { MAX_FILE_SIZE = 64 * 1024 };

static char *read_text(const char *path)
{
    struct buf text = {0};
    int error = read_file_up_to(path, 0, MAX_FILE_SIZE, &text);
    buf_consume(&text, text.length - bytes_without_bom(bytes_in(&text)).size);
    if (!error)
        return buf_take(&text);
    buf_free(&text);
    errno = error;
    return NULL;
}

char *secret_line(const char *path)
{
    char *text = read_text(path);
    if (text)
        text[strcspn(text, "\r\n")] = '\0';
    return text;
}

/* The word below a heading, or null. libnats's own reader would take a CR for part of it. */
static char *read_block(const char *path, const char *heading)
{
    char *text = read_text(path), *word = NULL;
    const char *at = text ? strstr(text, heading) : NULL;
    if (at) {
        at += strlen(heading);
        at += strspn(at, "-" WHITE_SPACE);
        word = xstrndup(at, strcspn(at, WHITE_SPACE));
    }
    free(text);
    return word;
}

static natsStatus give_jwt(char **jwt, char **error, void *path)
{
    *jwt = read_block(path, JWT_HEADING);
    *error = *jwt ? NULL : xstrdup("the file of --creds has no JWT");
    return *jwt ? NATS_OK : NATS_ERR;
}

static natsStatus sign(char **error, unsigned char **signature, int *size, const char *nonce,
                       void *path)
{
    char *seed = read_block(path, SEED_HEADING);
    natsStatus status = seed ? nats_Sign(seed, nonce, signature, size) : NATS_ERR;
    *error = status == NATS_OK ? NULL : xstrdup("the file of --creds has no valid seed");
    free(seed);
    return status;
}

static _Thread_local bool was_nonce_declined;

/*
 * libnats 3.4 leaves out a signature that starts with a zero byte, as one in 256 does, and takes
 * the server's refusal for a wrong login. A failed attempt is harmless: the next has a new nonce.
 */
static natsStatus sign_for_login(char **error, unsigned char **signature, int *size,
                                 const char *nonce, void *path)
{
    natsStatus status = sign(error, signature, size, nonce, path);
    if (status != NATS_OK || **signature != 0)
        return status;
    free(*signature);
    *signature = NULL;
    *error = xstrdup("libnats cannot send the signature for the server's nonce");
    was_nonce_declined = true;
    return NATS_ERR;
}

bool secret_take_declined_nonce(void)
{
    bool was_declined = was_nonce_declined;
    was_nonce_declined = false;
    return was_declined;
}

/* It is tried once here, since a fault at a login looks like a server that is away. */
int secret_use_creds(const char *path, natsOptions *options)
{
    char *text = read_text(path), *jwt = NULL, *error = NULL;
    if (!text)
        return complain(OUTCOME_USAGE, "cannot read the file of --creds or $NATS_CREDS: %s",
                        strerror(errno));
    unsigned char *signature = NULL;
    int size = 0, outcome = OUTCOME_DONE;
    void *context = (void *)path;
    if (give_jwt(&jwt, &error, context) == NATS_OK &&
        sign(&error, &signature, &size, "trial", context) == NATS_OK)
        natsOptions_SetUserCredentialsCallbacks(options, give_jwt, context, sign_for_login,
                                                context);
    else
        outcome = complain(OUTCOME_USAGE, "%s; `nsc generate creds` writes one", error);
    free(text);
    free(jwt);
    free(error);
    free(signature);
    return outcome;
}
