/* The table of methods, the calling of them, and those that concern no process. */
#include "base/text.h"
#include "supervisord/call.h"
#include "wire/json_text.h"

/* Of the results of one multicall, roughly in bytes. */
enum { MULTICALL_WEIGHT_MAX = 256 << 20, ENTRY_WEIGHT = 2048 };

void call_fail(struct call *call, enum rpc_code code, const char *detail)
{
    call->answer = answer_fault(code, detail);
}

const char *call_text(const struct call *call, size_t index)
{
    return json_string_value(json_array_get(call->params, index));
}

int64_t call_number(const struct call *call, size_t index)
{
    const json_t *value = json_array_get(call->params, index);
    double number =
        json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);
    /* So that sums of two cannot overflow. */
    const double most = (double)(INT64_C(1) << 53);
    return number > -most && number < most ? (int64_t)number : (int64_t)(number < 0 ? -most : most);
}

struct process *call_process(struct call *call)
{
    const struct process_group *group;
    struct process *process;
    config_find(call->site->config, call_text(call, 0), &group, &process);
    if (!process)
        call_fail(call, RPC_BAD_NAME, call_text(call, 0));
    return process;
}

json_t *result_for(const char *name, const char *group, struct answer answer)
{
    json_t *result =
        json_pack("{so so si ss}", "name", json_from_text(name), "group", json_from_text(group),
                  "status", answer.fault ? (int)answer.fault : RPC_SUCCESS, "description",
                  answer.fault ? json_string_value(answer.value) : "OK");
    json_decref(answer.value);
    return result;
}

static void get_api_version(struct call *call)
{
    call->answer = answer_with(json_string("3.0"));
}

static void get_version(struct call *call)
{
    call->answer = answer_with(json_string(SUPERVISOR_VERSION));
}

static void get_identification(struct call *call)
{
    struct bytes name = record_bytes(&call->site->config->daemon, "identifier");
    call->answer =
        answer_with(name.data ? json_from_bytes(name.data, name.size) : json_string("supervisor"));
}

/* In any other mood it is not called. */
static void get_state(struct call *call)
{
    call->answer =
        answer_with(json_pack("{si ss}", "statecode", MOOD_RUNNING, "statename", "RUNNING"));
}

static void get_pid(struct call *call)
{
    call->answer = answer_with(json_integer(call->site->pid));
}

static void shut_down(struct call *call)
{
    struct buf error = {0};
    if (site_order(call->site, json_pack("{ss sb}", "verb", "shutdown", "no_wait", true), &error)) {
        site_wind_down(call->site, MOOD_SHUTDOWN);
        call->answer = answer_with(json_true());
    } else {
        call_fail(call, RPC_FAILED, buf_text(&error));
    }
    buf_free(&error);
}

static void send_remote_event(struct call *call)
{
    site_notify(call->site, NOTICE_REMOTE, "type:%s\n%s", call_text(call, 0), call_text(call, 1));
    call->answer = answer_with(json_true());
}

static void add_result(struct call *call, struct answer answer)
{
    call->weight += json_string_length(answer.value) +
                    json_string_length(json_array_get(answer.value, 0)) +
                    (json_array_size(answer.value) + 1) * ENTRY_WEIGHT;
    json_array_append_new(call->results, !answer.fault
                                             ? answer.value
                                             : json_pack("{si so}", "faultCode", (int)answer.fault,
                                                         "faultString", answer.value));
}

static void multicall(struct call *call)
{
    const json_t *calls = json_array_get(call->params, 0);
    call->resume = multicall;
    call->results = call->results ? call->results : json_array();
    while (json_array_size(call->results) < json_array_size(calls)) {
        const json_t *next = json_array_get(calls, json_array_size(call->results));
        const char *name = json_string_value(json_object_get(next, "methodName"));
        if (call->inner && !call_is_done(call->inner))
            return;
        struct call *done = call->inner;
        call->inner = NULL;
        if (done)
            add_result(call, call_end(done));
        else if (!name)
            add_result(call, answer_fault(RPC_INCORRECT_PARAMETERS, "No methodName"));
        else if (!strcmp(name, "system.multicall"))
            add_result(call, answer_fault(RPC_INCORRECT_PARAMETERS,
                                          "Recursive system.multicall forbidden"));
        else if (call->weight > MULTICALL_WEIGHT_MAX)
            add_result(call, answer_fault(RPC_FAILED, "the results are past the limit of 256 MB"));
        else
            call->inner = call_begin(call->site, name, json_object_get(next, "params"));
    }
    call->answer = answer_with(json_incref(call->results));
}

static method list_methods, method_help, method_signature;

#define SUPERVISOR(name, ...)           \
    {                                   \
        "supervisor." name, __VA_ARGS__ \
    }

/*
 * In order of name. A signature has the result's type, then each parameter's: s, i, b, a, or t for
 * a struct. A b may be left out.
 */
static const struct row {
    const char *name, *signature;
    method *run;
    const char *help;
} rows[] = {
    SUPERVISOR("addProcessGroup", "bs", add_group, "Adds a group that reloadConfig has found."),
    SUPERVISOR("clearAllProcessLogs", "a", clear_all_logs, "Empties every process's logs."),
    SUPERVISOR("clearLog", "b", clear_main_log, "Empties the main log."),
    SUPERVISOR("clearProcessLog", "bs", clear_logs, "The same as clearProcessLogs."),
    SUPERVISOR("clearProcessLogs", "bs", clear_logs, "Empties a process's logs."),
    SUPERVISOR("getAPIVersion", "s", get_api_version, "Gives the version of this API."),
    SUPERVISOR("getAllConfigInfo", "a", get_all_config_info, "Gives every process's settings."),
    SUPERVISOR("getAllProcessInfo", "a", get_all_process_info, "Describes every process."),
    SUPERVISOR("getIdentification", "s", get_identification, "Gives the file's `identifier`."),
    SUPERVISOR("getPID", "i", get_pid, "Gives the pid of the process above all the others."),
    SUPERVISOR("getProcessInfo", "ts", get_process_info, "Describes one process."),
    SUPERVISOR("getState", "t", get_state, "Gives the statecode and statename of the whole."),
    SUPERVISOR("getSupervisorVersion", "s", get_version, "Gives the version that is stood in for."),
    SUPERVISOR("getVersion", "s", get_api_version, "The same as getAPIVersion."),
    SUPERVISOR("readLog", "sii", read_main_log, "Reads the main log, by offset and length."),
    SUPERVISOR("readMainLog", "sii", read_main_log, "The same as readLog."),
    SUPERVISOR("readProcessLog", "ssii", read_stdout, "The same as readProcessStdoutLog."),
    SUPERVISOR("readProcessStderrLog", "ssii", read_stderr, "Reads stderr, by offset and length."),
    SUPERVISOR("readProcessStdoutLog", "ssii", read_stdout, "Reads stdout, by offset and length."),
    SUPERVISOR("reloadConfig", "a", reload_config, "Lists added, changed and removed groups."),
    SUPERVISOR("removeProcessGroup", "bs", remove_group, "Removes a group that is stopped."),
    SUPERVISOR("restart", "b", restart_all, "Stops all, reads the file again, and starts anew."),
    SUPERVISOR("sendProcessStdin", "bss", send_stdin, "Writes text to a process's stdin."),
    SUPERVISOR("sendRemoteCommEvent", "bss", send_remote_event, "Sends listeners a type and data."),
    SUPERVISOR("shutdown", "b", shut_down, "Stops everything, and exits."),
    SUPERVISOR("signalAllProcesses", "as", signal_all, "Signals every process that runs."),
    SUPERVISOR("signalProcess", "bss", signal_process, "Signals a process."),
    SUPERVISOR("signalProcessGroup", "ass", signal_whole_group, "Signals a group's processes."),
    SUPERVISOR("startAllProcesses", "ab", start_all, "Starts all that do not run, and may wait."),
    SUPERVISOR("startProcess", "bsb", start_process, "Starts a process, and may wait."),
    SUPERVISOR("startProcessGroup", "asb", start_group, "Starts a group, and may wait."),
    SUPERVISOR("stopAllProcesses", "ab", stop_all, "Stops all that run, and may wait."),
    SUPERVISOR("stopProcess", "bsb", stop_process, "Stops a process, and may wait."),
    SUPERVISOR("stopProcessGroup", "asb", stop_group, "Stops a group, and may wait."),
    SUPERVISOR("tailProcessLog", "asii", tail_stdout, "The same as tailProcessStdoutLog."),
    SUPERVISOR("tailProcessStderrLog", "asii", tail_stderr, "Gives text, size and overflow."),
    SUPERVISOR("tailProcessStdoutLog", "asii", tail_stdout, "Gives text, size and overflow."),
    {"system.listMethods", "a", list_methods, "Lists the methods."},
    {"system.methodHelp", "ss", method_help, "Says what a method does."},
    {"system.methodSignature", "as", method_signature, "Gives the types of result and parameters."},
    {"system.multicall", "aa", multicall, "Makes many calls, each with methodName and params."},
};

static const struct row *find_row(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (!strcmp(rows[i].name, name))
            return &rows[i];
    return NULL;
}

static void list_methods(struct call *call)
{
    call->answer = answer_with(json_array());
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        json_array_append_new(call->answer.value, json_string(rows[i].name));
}

static void method_help(struct call *call)
{
    const struct row *row = find_row(call_text(call, 0));
    call->answer =
        row ? answer_with(json_string(row->help)) : answer_fault(RPC_SIGNATURE_UNSUPPORTED, NULL);
}

static void method_signature(struct call *call)
{
    static const char letters[] = "sibat";
    static const char *const types[] = {"string", "int", "boolean", "array", "struct"};
    const struct row *row = find_row(call_text(call, 0));
    call->answer = row ? answer_with(json_array()) : answer_fault(RPC_SIGNATURE_UNSUPPORTED, NULL);
    for (const char *type = row ? row->signature : ""; *type; type++)
        json_array_append_new(call->answer.value,
                              json_string(types[strchr(letters, *type) - letters]));
}

static bool is_integer_text(const char *text)
{
    text += *text == '-';
    return *text && !text[strspn(text, "0123456789")];
}

/* As leniently as Python: a number may come as text, and a signal as a number. Null if it is bad.
 */
static json_t *convert(json_t *value, char type)
{
    if (type == 'b')
        return json_boolean(!value || json_is_true(value) || json_number_value(value) != 0 ||
                            json_string_length(value));
    if (type == 's' && json_is_integer(value))
        return json_sprintf("%lld", json_integer_value(value));
    bool fits = type == 's'             ? json_is_string(value)
                : type == 'a'           ? json_is_array(value)
                : json_is_string(value) ? is_integer_text(json_string_value(value))
                                        : json_is_number(value);
    return fits ? json_incref(value) : NULL;
}

static bool take_params(struct call *call, const char *types, const json_t *given)
{
    for (size_t i = 0; types[i]; i++)
        if (json_array_append_new(call->params, convert(json_array_get(given, i), types[i])) < 0)
            return false;
    return json_array_size(given) <= strlen(types);
}

struct call *call_begin(struct site *site, const char *name, json_t *params)
{
    static const struct row status_rows = {STATUS_ROWS_METHOD, "s", get_status_rows, NULL};
    struct call *call = xmalloc(sizeof *call);
    *call = (struct call){site, json_array(), .feeds = site->feeds};
    const struct row *row = strcmp(name, STATUS_ROWS_METHOD) ? find_row(name) : &status_rows;
    if (!row)
        call_fail(call, RPC_UNKNOWN_METHOD, NULL);
    else if (!take_params(call, row->signature + 1, params))
        call_fail(call, RPC_INCORRECT_PARAMETERS, NULL);
    else if (site->mood != MOOD_RUNNING && row->run != send_remote_event &&
             !text_starts_with(name, "system."))
        call_fail(call, RPC_SHUTDOWN_STATE, NULL);
    else
        row->run(call);
    return call;
}

bool call_is_done(struct call *call)
{
    if (!call->answer.value && call->resume && call->site->is_current)
        call->resume(call);
    if (!call->answer.value && call->site->has_ended)
        call_fail(call, RPC_SHUTDOWN_STATE, NULL);
    return call->answer.value;
}

struct answer call_end(struct call *call)
{
    struct answer answer = call->answer;
    VEC_EACH (task, &call->tasks) {
        free(task->node);
        free(task->name);
        free(task->group);
        json_decref(task->answer.value);
    }
    VEC_FREE(&call->tasks);
    if (call->inner)
        json_decref(call_end(call->inner).value);
    json_decref(call->results);
    json_decref(call->params);
    free(call);
    return answer;
}

static void await_news(struct site *site)
{
    poll(&(struct pollfd){site->feed.fd, POLLIN, 0}, 1, site_timeout(site));
    site_advance(site);
}

struct answer method_call(struct site *site, const char *name, json_t *params)
{
    /* Much may have happened since the last call. */
    while (!site->has_ended &&
           (!site_can_answer(site) || poll(&(struct pollfd){site->feed.fd, POLLIN, 0}, 1, 0) > 0))
        await_news(site);
    states_tick(site);
    if (site->has_ended)
        return answer_fault(RPC_SHUTDOWN_STATE, NULL);
    struct call *call = call_begin(site, name, params);
    /* Nobody else would carry a restart on. */
    while (!call_is_done(call) || (site->mood == MOOD_RESTARTING && !site->has_ended))
        await_news(site);
    return call_end(call);
}
