#include "supervisord/ctl/session.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "supervisord/ctl/http.h"
#include "supervisord/invocation.h"
#include "supervisord/xmlrpc.h"
#include "wire/json_text.h"

#define API_VERSION "3.0"

void session_open(struct session *session)
{
    const struct ctl_settings *settings = &session->settings;
    struct buf error = {0};
    session->values = json_array();
    if (!settings->names_a_server && (settings->config || getenv("COPPICE_SOCKET")))
        session->site = site_open(&(struct wire_target){.config = settings->config}, &error);
    if (!session->site && !settings->names_a_server && settings->lacks_section)
        refuse_invocation(".ini file does not include supervisorctl section");
    buf_free(&error);
}

void session_close(struct session *session)
{
    if (session->site)
        site_close(session->site);
    json_decref(session->values);
    settings_release(&session->settings);
}

void session_forget(struct session *session)
{
    json_array_clear(session->values);
    session->has_given_up = session->needs_password = false;
}

static struct reply keep(struct session *session, struct answer answer)
{
    json_array_append_new(session->values, answer.value);
    if (answer.fault)
        return (struct reply){.fault = answer.fault, .fault_text = text_of(answer.value)};
    return (struct reply){.value = answer.value};
}

json_t *text_value(struct session *session, const char *text)
{
    return keep(session, answer_with(json_from_text(text))).value;
}

static struct reply post(struct session *session, const char *method, const json_t *params)
{
    struct buf document = {0};
    struct request request;
    xmlrpc_write_call(&document, method, params);
    request_send(&request, &session->settings, "/RPC2", &document);
    while (!request.is_over && (!request.status || request.status == HTTP_STATUS_OK))
        request_read(&request);

    struct answer answer;
    struct reply reply = {0};
    if (request.status && request.status != HTTP_STATUS_OK)
        reply.http_status = request.status;
    else if (request.error || !xmlrpc_read_answer(bytes_in(&request.body), &answer))
        reply.error = request.error ? request.error : EPROTO;
    else
        reply = keep(session, answer);
    request_close(&request);
    buf_free(&document);
    return reply;
}

struct reply call(struct session *session, const char *method, const char *format, ...)
{
    if (session->has_given_up)
        return (struct reply){.error = ECANCELED};
    va_list args;
    va_start(args, format);
    json_t *params = json_vpack_ex(NULL, 0, format, args);
    va_end(args);
    char *name = xasprintf("%s%s", strchr(method, '.') ? "" : "supervisor.", method);
    fflush(stdout);
    struct reply reply = session->site ? keep(session, method_call(session->site, name, params))
                                       : post(session, name, params);
    free(name);
    json_decref(params);
    return reply;
}

json_t *insist(struct session *session, struct reply reply)
{
    if (reply.value || session->has_given_up)
        return reply.value;
    if (reply.http_status == HTTP_STATUS_UNAUTHORIZED) {
        say(session, "Server requires authentication");
        session->needs_password = session->has_given_up = session->settings.is_interactive;
    }
    if (reply.fault)
        complain(session, CTL_FAILED, "error: <Fault %d: '%s'>", reply.fault, reply.fault_text);
    else if (reply.http_status)
        complain(session, CTL_FAILED, "error: %s: %d %s", session->settings.url, reply.http_status,
                 http_status_str((enum http_status)reply.http_status));
    else
        complain(session, CTL_FAILED, "error: %s: [Errno %d] %s", session->settings.url,
                 reply.error, strerror(reply.error));
    session->has_given_up = true;
    return NULL;
}

bool is_reachable(struct session *session)
{
    struct reply reply = call(session, "getVersion", "[]");
    if (reply.error == ECONNREFUSED)
        complain(session, CTL_REFUSED, "%s refused connection", session->settings.url);
    else if (reply.error == ENOENT)
        complain(session, CTL_NOT_RUNNING, "%s no such file", session->settings.url);
    else if (reply.fault == RPC_UNKNOWN_METHOD)
        complain(session, CTL_UNIMPLEMENTED,
                 "Sorry, supervisord responded but did not recognize the supervisor namespace "
                 "commands; its config needs an [rpcinterface:supervisor] section.");
    else if (insist(session, reply) && strcmp(text_of(reply.value), API_VERSION) != 0)
        complain(session, CTL_OTHER_VERSION,
                 "Sorry, this version of supervisorctl expects to talk to a server with API "
                 "version " API_VERSION ", but the remote version is %s.",
                 text_of(reply.value));
    return !strcmp(text_of(reply.value), API_VERSION);
}

static PRINTF_LIKE(2, 0) void print_line(const struct session *session, const char *format,
                                         va_list args)
{
    if (session->has_given_up)
        return;
    vprintf(format, args);
    putchar('\n');
}

void say(struct session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(session, format, args);
    va_end(args);
}

void complain(struct session *session, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(session, format, args);
    va_end(args);
    if (!session->has_given_up)
        session->status = status;
}

const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}
