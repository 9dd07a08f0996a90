#include "nats/queue.h"

#include "base/announce.h"
#include "base/bounds.h"
#include "nats/dial.h"
#include "wire/message.h"

enum {
    MAX_WORD_SIZE = 200, /* a stream's name is that of a directory on the server */

    DEFAULT_REPLICAS = 3,
    DEFAULT_MAX_JOBS = 100 * 1000,
    DEFAULT_MAX_BYTES = 256 * 1024 * 1024,
    DEFAULT_KEEP_RESULTS_MS = 60 * 60 * 1000,
    DEFAULT_ACK_WAIT_MS = 10 * 1000,
    /*
     * The server's own limit is this far above the senders', because it is not safe to reach. After
     * a crash nats-server 2.9 may get back jobs that it had erased, and then drops the oldest to
     * fit; and in a cluster each replica refuses by its own count.
     */
    SPARE_JOBS = 100 * 1000,
    MAX_RESULTS = 1000 * 1000,
    MAX_DEAD_LETTERS = 100 * 1000,
    MAX_OPEN_PULLS = 64 * 1024,

    ELECTION_PATIENCE_MS = 20 * 1000,
    FIRST_PAUSE_MS = 50,
    LONGEST_PAUSE_MS = 1000,
};

static const struct {
    const char *name, *subject;
} kinds[STREAMS] = {
    [STREAM_JOBS] = {"jobs", "jobs"},
    [STREAM_RESULTS] = {"results", "results.>"},
    [STREAM_DEAD] = {"dead", "dead"},
};

int queue_open(struct queue *queue, const struct invocation *invocation)
{
    *queue = (struct queue){.pool = invocation->arguments[0]};
    int outcome = link_open(&queue->link, invocation);
    char *word = word_for(queue->pool);
    if (outcome == OUTCOME_DONE && (!*word || strchr(queue->pool, '/')))
        outcome = complain(OUTCOME_USAGE, "the first argument is a pool's name; a URL needs --url");
    if (outcome == OUTCOME_DONE && strlen(word) > MAX_WORD_SIZE)
        outcome = complain(OUTCOME_USAGE,
                           "that name is too long for NATS: it may have %d bytes, of which each "
                           "but a-z, A-Z, 0-9, - and _ counts three times",
                           MAX_WORD_SIZE);
    queue->prefix = xasprintf("coppice.%s", word);
    for (enum stream stream = 0; stream < STREAMS; stream++) {
        queue->streams[stream] = xasprintf("coppice-%s-%s", kinds[stream].name, word);
        queue->stream_info[stream] = xasprintf("$JS.API.STREAM.INFO.%s", queue->streams[stream]);
    }
    queue->consumer_info =
        xasprintf("$JS.API.CONSUMER.INFO.%s." CONSUMER_NAME, queue->streams[STREAM_JOBS]);
    free(word);
    return outcome;
}

void queue_close(struct queue *queue)
{
    link_close(&queue->link);
    for (enum stream stream = 0; stream < STREAMS; stream++) {
        free(queue->streams[stream]);
        free(queue->stream_info[stream]);
    }
    free(queue->prefix);
    free(queue->consumer_info);
}

jsCtx *queue_context(const struct queue *queue)
{
    jsCtx *context = NULL;
    natsConnection_JetStream(&context, queue->link.connection,
                             &(jsOptions){.Wait = LINK_PATIENCE_MS});
    return context;
}

size_t queue_max_body(const struct queue *queue)
{
    int64_t room = natsConnection_GetMaxPayload(queue->link.connection) - HEADER_ROOM;
    return room > 0 ? smaller((uint64_t)room, MESSAGE_MAX_BODY) : 0;
}

uint64_t queue_max_jobs(int64_t max_msgs)
{
    /* Other tools may have set it lower, or to -1 for none. */
    return max_msgs > SPARE_JOBS ? (uint64_t)(max_msgs - SPARE_JOBS)
                                 : smaller((uint64_t)max_msgs, INT64_MAX);
}

void queue_note_consumer(struct queue *queue, int64_t ack_wait_ns, int64_t max_batch,
                         int64_t max_pull_ns)
{
    if (ack_wait_ns > 0)
        queue->ack_wait_ms = (uint64_t)ack_wait_ns / NS_PER_MS;
    queue->max_batch = max_batch > 0 ? (uint64_t)max_batch : UINT64_MAX;
    queue->max_pull_ms = max_pull_ns >= NS_PER_MS ? (uint64_t)max_pull_ns / NS_PER_MS : NEVER;
}

/* ---- Finding and making the streams ---- */

/* True if that changed it. */
static bool apply(int64_t *field, uint64_t setting)
{
    bool changes = setting && *field != (int64_t)setting;
    if (changes)
        *field = (int64_t)setting;
    return changes;
}

/*
 * Near max_bytes, nats-server 2.9 may accept a message and drop the oldest for it, even when told
 * to refuse new ones. So senders keep to the bytes themselves, and the stream of jobs has a limit
 * only where the server insists: twice theirs.
 */
static int64_t bytes_for_jobs(uint64_t max_bytes)
{
    return 2 * (int64_t)smaller(max_bytes, INT64_MAX / 2);
}

/* The limit on bytes is never lowered, since the server would drop jobs to meet it. */
static bool apply_to_jobs(jsStreamConfig *config, const struct queue_settings *settings)
{
    int64_t bytes = bytes_for_jobs(settings->max_bytes);
    bool grows = config->MaxBytes > 0 && config->MaxBytes < bytes;
    if (grows)
        config->MaxBytes = bytes;
    return apply(&config->MaxMsgs, settings->max_jobs ? settings->max_jobs + SPARE_JOBS : 0) ||
           grows;
}

static bool apply_settings(jsStreamConfig *config, enum stream stream,
                           const struct queue_settings *settings)
{
    bool changes = apply(&config->Replicas, settings->replicas);
    if (stream == STREAM_JOBS)
        return apply_to_jobs(config, settings) || changes;
    if (stream == STREAM_RESULTS && apply(&config->MaxAge, settings->keep_results_ms * NS_PER_MS)) {
        config->Duplicates = 0; /* which may not exceed the age; the server picks it anew */
        changes = true;
    }
    return apply(&config->MaxBytes, settings->max_bytes) || changes;
}

static jsStreamConfig default_config(enum stream stream)
{
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Replicas = DEFAULT_REPLICAS;
    if (stream == STREAM_JOBS) {
        config.Retention = js_WorkQueuePolicy;
        config.Discard = js_DiscardNew;
        config.MaxMsgs = DEFAULT_MAX_JOBS + SPARE_JOBS;
        return config;
    }
    config.AllowDirect = true;
    config.MaxBytes = DEFAULT_MAX_BYTES;
    config.MaxMsgs = stream == STREAM_RESULTS ? MAX_RESULTS : MAX_DEAD_LETTERS;
    config.MaxAge = stream == STREAM_RESULTS ? (int64_t)DEFAULT_KEEP_RESULTS_MS * NS_PER_MS : 0;
    return config;
}

struct attempt {
    struct queue *queue;
    const struct queue_settings *settings;
    jsCtx *context;
    jsErrCode code;
    bool would_drop_jobs;
};

/* Changes a default that the server has just refused, and says whether there was one. */
static bool give_way(const struct attempt *attempt, jsStreamConfig *config)
{
    if (attempt->code == JSStreamReplicasNotSupportedErr && !attempt->settings->replicas)
        return apply(&config->Replicas, 1);
    return attempt->code == JSStreamMaxBytesRequiredErr &&
           apply(&config->MaxBytes, (uint64_t)bytes_for_jobs(attempt->queue->max_bytes));
}

static natsStatus add_stream(struct attempt *attempt, enum stream stream, jsStreamInfo **info)
{
    char *subject = xasprintf("%s.%s", attempt->queue->prefix, kinds[stream].subject);
    jsStreamConfig config = default_config(stream);
    config.Name = attempt->queue->streams[stream];
    config.Subjects = (const char **)&subject;
    config.SubjectsLen = 1;
    apply_settings(&config, stream, attempt->settings);
    natsStatus status;
    do
        status = js_AddStream(info, attempt->context, &config, NULL, &attempt->code);
    while (give_way(attempt, &config));
    free(subject);
    return status;
}

static natsStatus update_stream(struct attempt *attempt, enum stream stream, jsStreamInfo *info)
{
    if (!apply_settings(info->Config, stream, attempt->settings))
        return NATS_OK;
    attempt->would_drop_jobs =
        stream == STREAM_JOBS && info->State.Msgs > (uint64_t)info->Config->MaxMsgs;
    if (attempt->would_drop_jobs)
        return NATS_ERR;
    return js_UpdateStream(NULL, attempt->context, info->Config, NULL, &attempt->code);
}

static natsStatus attach_stream(struct attempt *attempt, enum stream stream)
{
    struct queue *queue = attempt->queue;
    jsStreamInfo *info = NULL;
    natsStatus status =
        js_GetStreamInfo(&info, attempt->context, queue->streams[stream], NULL, &attempt->code);
    if (attempt->settings && attempt->code == JSStreamNotFoundErr)
        status = add_stream(attempt, stream, &info);
    else if (attempt->settings && status == NATS_OK)
        status = update_stream(attempt, stream, info);
    if (status == NATS_OK && stream == STREAM_JOBS)
        queue->created_ns = info->Created;
    if (status == NATS_OK && stream == STREAM_RESULTS)
        queue->max_bytes = (uint64_t)info->Config->MaxBytes;
    jsStreamInfo_Destroy(info);
    return status;
}

/* The server and the account may each limit the jobs that are held, and only a refusal says so. */
static natsStatus add_consumer(struct attempt *attempt, jsConsumerConfig *config,
                               jsConsumerInfo **info)
{
    for (;;) {
        natsStatus status =
            js_AddConsumer(info, attempt->context, attempt->queue->streams[STREAM_JOBS], config,
                           NULL, &attempt->code);
        if (attempt->code != JSConsumerMaxPendingAckExcessErr)
            return status;
        const char *text = dial_last_error(status);
        int64_t limit = strtoll(text + strcspn(text, "0123456789"), NULL, 10);
        if (limit <= 0 || limit >= config->MaxAckPending)
            return status;
        config->MaxAckPending = limit;
    }
}

static natsStatus attach_consumer(struct attempt *attempt)
{
    /* No limit on deliveries: past one, JetStream would leave a job in the stream for ever. */
    jsConsumerConfig fresh;
    jsConsumerConfig_Init(&fresh);
    fresh.Durable = CONSUMER_NAME;
    fresh.AckPolicy = js_AckExplicit;
    fresh.AckWait = (int64_t)DEFAULT_ACK_WAIT_MS * NS_PER_MS;
    fresh.MaxAckPending = INT_MAX;
    fresh.MaxWaiting = MAX_OPEN_PULLS;

    const char *stream = attempt->queue->streams[STREAM_JOBS];
    jsConsumerInfo *info = NULL;
    natsStatus status =
        js_GetConsumerInfo(&info, attempt->context, stream, CONSUMER_NAME, NULL, &attempt->code);
    jsConsumerConfig *config = status == NATS_OK && info->Config ? info->Config : &fresh;
    bool changes = apply(&config->AckWait, attempt->settings->ack_wait_ms * NS_PER_MS);
    if (attempt->code == JSConsumerNotFoundErr)
        status = add_consumer(attempt, config, &info);
    else if (status == NATS_OK && changes)
        status = js_UpdateConsumer(NULL, attempt->context, stream, config, NULL, &attempt->code);
    if (status == NATS_OK && info->Config)
        config = info->Config;
    queue_note_consumer(attempt->queue, config->AckWait, config->MaxRequestBatch,
                        config->MaxRequestExpires);
    jsConsumerInfo_Destroy(info);
    return status;
}

#define LESS_BYTES "; lower --max-bytes, or give the server more room"
#define MORE_SERVERS "; --replicas needs as many servers, each with room for twice --max-bytes"

/* Any other error may pass, as those of an election do. */
static const struct refusal {
    jsErrCode code;
    enum attachment attachment;
    const char *remedy;
} refusals[] = {
    {JSStorageResourcesExceededErr, ATTACH_REFUSED, LESS_BYTES},
    {JSAccountResourcesExceededErr, ATTACH_REFUSED, LESS_BYTES},
    {JSStreamMaxStreamBytesExceededErr, ATTACH_REFUSED, "; lower --max-bytes to half that limit"},
    {JSStreamReplicasNotSupportedErr, ATTACH_REFUSED, MORE_SERVERS},
    {JSClusterNoPeersErr, ATTACH_BUSY, MORE_SERVERS},
    {JSInsufficientResourcesErr, ATTACH_BUSY, MORE_SERVERS},
    {JSNoLimitsErr, ATTACH_REFUSED, "; give --replicas a number that the account allows"},
    {JSMaximumStreamsLimitErr, ATTACH_REFUSED, "; each pool needs three of max_streams"},
    {JSMaximumConsumersLimitErr, ATTACH_REFUSED, "; each pool needs one of max_consumers"},
    {JSStreamSubjectOverlapErr, ATTACH_REFUSED, "; no other stream may take coppice.>"},
    {JSConsumerMaxPendingAckExcessErr, ATTACH_REFUSED, ""},
    {JSConsumerMaxRequestBatchExceededErr, ATTACH_REFUSED, ""},
    {JSStreamInvalidConfig, ATTACH_REFUSED, ""},
    {JSStreamLimitsErr, ATTACH_REFUSED, ""},
};

static struct refusal refusal_of(jsErrCode code)
{
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (refusals[i].code == code)
            return refusals[i];
    return (struct refusal){code, ATTACH_BUSY, ""};
}

static enum attachment explain(const struct attempt *attempt, natsStatus status, struct buf *error)
{
    const char *where = attempt->queue->link.where.data, *pool = attempt->queue->pool;
    jsErrCode code = attempt->code;
    if (code == JSStreamNotFoundErr && !attempt->settings) {
        buf_printf(error, "%s has no queue named %s; `%s serve %s` makes it", where, pool,
                   program.name, pool);
        return ATTACH_NO_QUEUE;
    }
    if (status == NATS_NO_RESPONDERS || code == JSNotEnabledErr ||
        code == JSNotEnabledForAccountErr) {
        buf_printf(error, "%s offers no JetStream; start nats-server with -js", where);
        return ATTACH_NO_SERVER;
    }
    if (attempt->would_drop_jobs) {
        buf_printf(error,
                   "the queue of %s holds too many jobs for that --max-jobs; let it shrink first",
                   pool);
        return ATTACH_REFUSED;
    }
    struct refusal refusal = refusal_of(code);
    buf_printf(error, "JetStream at %s cannot provide the queue of %s: %s%s", where, pool,
               dial_last_error(status), refusal.remedy);
    return refusal.attachment;
}

enum attachment queue_attach(struct queue *queue, const struct queue_settings *settings,
                             struct buf *error)
{
    int outcome = queue->link.connection ? OUTCOME_DONE : link_connect(&queue->link, error);
    if (outcome != OUTCOME_DONE)
        return outcome == OUTCOME_NO_DAEMON ? ATTACH_NO_SERVER : ATTACH_REFUSED;

    /* Jobs come last, so that none is accepted before there is a place for its result. */
    struct attempt attempt = {
        .queue = queue, .settings = settings, .context = queue_context(queue)};
    natsStatus status = settings ? attach_stream(&attempt, STREAM_DEAD) : NATS_OK;
    if (status == NATS_OK)
        status = attach_stream(&attempt, STREAM_RESULTS);
    if (status == NATS_OK)
        status = attach_stream(&attempt, STREAM_JOBS);
    if (status == NATS_OK && settings)
        status = attach_consumer(&attempt);
    enum attachment attachment = status == NATS_OK ? ATTACHED : explain(&attempt, status, error);
    jsCtx_Destroy(attempt.context);
    return attachment;
}

/* ---- Waiting for that ---- */

/* A subject that is not permitted shows only as a request with no answer, and as news. */
static enum attachment attach_and_hear(struct queue *queue, const struct queue_settings *settings,
                                       struct buf *error)
{
    buf_clear(error);
    enum attachment attachment = queue_attach(queue, settings, error);
    for (struct parcel parcel; attachment != ATTACHED && link_take(&queue->link, &parcel);
         parcel_free(&parcel)) {
        if (parcel.topic == TOPIC_BROKEN) {
            buf_clear(error);
            buf_puts(error, parcel.text);
            attachment = ATTACH_REFUSED;
        }
    }
    return attachment;
}

int queue_visit(struct queue *queue, const struct invocation *invocation)
{
    static const enum outcome outcomes[] = {[ATTACH_NO_SERVER] = OUTCOME_NO_DAEMON,
                                            [ATTACH_BUSY] = OUTCOME_NO_DAEMON,
                                            [ATTACH_NO_QUEUE] = OUTCOME_NO_SUCH_NAME,
                                            [ATTACH_REFUSED] = OUTCOME_FAILED};
    uint64_t deadline = invocation->client.deadline_ms;
    deadline = deadline ? deadline : monotonic_ms() + ELECTION_PATIENCE_MS;
    struct buf error = {0};
    enum attachment attachment;
    while ((attachment = attach_and_hear(queue, NULL, &error)) == ATTACH_BUSY &&
           monotonic_ms() < deadline) {
        int caught = link_wait(&queue->link, NULL, monotonic_ms() + LONGEST_PAUSE_MS / 4);
        if (caught)
            link_die_of(caught);
    }
    if (attachment != ATTACHED)
        complain(outcomes[attachment], "%s", buf_text(&error));
    buf_free(&error);
    return (int)outcomes[attachment];
}

bool queue_join(struct queue *queue, const struct queue_settings *settings, int *outcome)
{
    struct buf error = {0};
    enum attachment attachment, told = ATTACHED;
    for (uint64_t pause = FIRST_PAUSE_MS;; pause = smaller(2 * pause, LONGEST_PAUSE_MS)) {
        attachment = attach_and_hear(queue, settings, &error);
        if (attachment == ATTACHED || attachment == ATTACH_REFUSED)
            break;
        if (attachment != told) {
            announce_status(buf_text(&error));
            complain(OUTCOME_DONE, "%s; waiting", buf_text(&error));
            told = attachment;
        }
        if (link_wait(&queue->link, NULL, monotonic_ms() + pause))
            break;
    }
    *outcome = attachment == ATTACH_REFUSED ? complain(OUTCOME_FAILED, "%s", buf_text(&error))
                                            : OUTCOME_DONE;
    buf_free(&error);
    return attachment == ATTACHED;
}
