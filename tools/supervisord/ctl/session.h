/* supervisorctl's calls to a tree, its output, and its exit status. */
#ifndef SUPERVISORD_CTL_SESSION_H
#define SUPERVISORD_CTL_SESSION_H

#include "base/bytes.h"
#include "supervisord/ctl/settings.h"
#include "supervisord/methods.h"

/* As the Linux Standard Base numbers them. */
enum ctl_status {
    CTL_FAILED = 1,
    CTL_BAD_ARGUMENTS = 2,
    CTL_UNIMPLEMENTED = 3,
    CTL_REFUSED = 4,
    CTL_OTHER_VERSION = 5,
    CTL_NOT_RUNNING = 7,
    /* Those of `status`. */
    CTL_SOME_ARE_DOWN = 3,
    CTL_STATE_UNKNOWN = 4,
};

struct session {
    struct ctl_settings settings;
    struct site *site; /* null if calls go to the URL */
    int status;
    /* The command has met an error that ends it. Until the next, nothing is called or said. */
    bool has_given_up;
    bool needs_password, is_over;
    json_t *values; /* those of this command's replies */
};

/* At most one of these is set. The value lasts until session_forget(). */
struct reply {
    json_t *value;
    enum rpc_code fault;
    int error, http_status;
    const char *fault_text;
};

/* Chooses between the URL and the control socket. */
void session_open(struct session *session);
void session_close(struct session *session);
/* Frees the replies so far, and is ready for another command. */
void session_forget(struct session *session);

/* `method` is in the `supervisor` namespace unless it has a dot. `format` is json_pack()'s. */
struct reply call(struct session *session, const char *method, const char *format, ...);
/* A value that lasts as replies do. */
json_t *text_value(struct session *session, const char *text);
/* The value; or null, having given up. */
json_t *insist(struct session *session, struct reply reply);
/* Says why not, if it is not. */
bool is_reachable(struct session *session);

/* Each prints a line. */
void say(struct session *session, const char *format, ...) PRINTF_LIKE(2, 3);
void complain(struct session *session, int status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Members of a reply's struct: "" and 0 if they are missing. */
NEVER_NULL const char *text_of(const json_t *value);

#endif
