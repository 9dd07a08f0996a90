#include "support/rig.h"

#include <assert.h>
#include <stdio.h>

static int number_in(struct bytes body)
{
    int number = 0;
    for (size_t i = bytes_before(body, '\t').size + 1; i < body.size; i++)
        number = 10 * number + body.data[i] - '0';
    return number;
}

static void on_answer(void *sender, const struct answer *answer)
{
    struct record *record = &((struct rig *)sender)->records[answer->id];
    if (answer->kind == ANSWER_PART) {
        record->parts++;
        return;
    }
    assert(answer->kind != ANSWER_REPLY || number_in(answer->body) == (int)answer->id);
    record->answers++;
    record->last = answer->kind;
    record->fault = answer->fault;
}

static bool on_deliver(void *owner, const struct delivery *delivery)
{
    struct fake_port *port = owner;
    int number = number_in(delivery->body);
    assert(!port->is_drained);
    if (port->rig->on_delivery)
        port->rig->on_delivery(port, number);
    VEC_PUSH(&port->held, (struct holding){delivery->id, number});
    port->rig->records[number].runs++;
    port->rig->records[number].routee = port->routee;
    return true;
}

static void on_forget(void *owner)
{
    struct fake_port *port = owner;
    assert(port->held.count == 0);
    port->forgets++;
}

static void on_drained(void *port)
{
    ((struct fake_port *)port)->is_drained = true;
}

static void on_demand(void *routee)
{
    ((struct fake_routee *)routee)->demands++;
}

static void on_dead_letter(void *rig, const struct dead_letter *letter)
{
    ((struct rig *)rig)->records[number_in(letter->body)].dead_letters++;
}

static void on_released(void *rig)
{
    ((struct rig *)rig)->is_released = true;
}

static void on_idle(void *rig)
{
    ((struct rig *)rig)->idles++;
}

static void ignore(void *owner)
{
    (void)owner;
}

struct rig *rig_open(enum router_kind kind, enum routing routing, int size)
{
    static const struct dispatcher_hooks hooks = {.answer = on_answer,
                                                  .unblocked = ignore,
                                                  .deliver = on_deliver,
                                                  .forget = on_forget,
                                                  .drained = on_drained,
                                                  .demand = on_demand,
                                                  .dead_letter = on_dead_letter,
                                                  .changed = ignore,
                                                  .released = on_released,
                                                  .idle = on_idle,
                                                  .proven = ignore};
    struct rig *rig = xcalloc(1, sizeof *rig);
    rig->dispatcher = dispatcher_create(&hooks, 1);
    rig->router = router_open(rig->dispatcher, kind, "pool", rig);
    rig->rules = (struct router_rules){routing, 1024, 1 << 20, 0, 10000};
    rig->routee_rules = (struct routee_rules){1, NEVER, PROTOCOL_LIBRARY, false, 0};
    for (int i = 0; i < RIG_SENDERS; i++)
        rig->senders[i] = sender_open(rig->dispatcher, rig);
    for (int i = 0; i < size; i++) {
        rig_add_routee(rig, i);
        rig_start(rig, i);
    }
    rig_configure(rig);
    return rig;
}

void rig_close(struct rig *rig)
{
    while (rig->ports.count > 0)
        rig_end(rig->ports.items[0], 0);
    for (int i = 0; i < RIG_ROUTEES; i++)
        if (rig->routees[i].routee)
            rig_remove_routee(rig, i);
    for (int i = 0; i < RIG_SENDERS; i++)
        sender_close(rig->senders[i]);
    router_close(rig->router);
    dispatcher_run(rig->dispatcher);
    assert(rig->is_released);
    dispatcher_free(rig->dispatcher);
    VEC_FREE(&rig->ports);
    free(rig);
}

void rig_configure(struct rig *rig)
{
    router_configure(rig->router, &rig->rules);
    for (int i = 0; i < RIG_ROUTEES; i++)
        if (rig->routees[i].routee)
            routee_configure(rig->routees[i].routee, &rig->routee_rules);
    dispatcher_run(rig->dispatcher);
}

void rig_add_routee(struct rig *rig, int routee)
{
    char name[32];
    snprintf(name, sizeof name, "pool.%d", routee + 1);
    struct fake_routee *fake = &rig->routees[routee];
    fake->routee = routee_open(rig->dispatcher, name, fake);
    routee_configure(fake->routee, &rig->routee_rules);
    routee_set_prospect(fake->routee, ROUTEE_COMING);
    router_add(rig->router, fake->routee);
}

void rig_remove_routee(struct rig *rig, int routee)
{
    routee_close(rig->routees[routee].routee);
    rig->routees[routee].routee = NULL;
}

struct fake_port *rig_start(struct rig *rig, int routee)
{
    struct fake_routee *fake = &rig->routees[routee];
    struct fake_port *port = xcalloc(1, sizeof *port);
    port->rig = rig;
    port->routee = routee;
    port->port = port_open(fake->routee, port);
    routee_set_prospect(fake->routee, ROUTEE_COMING);
    port_serve(port->port);
    VEC_PUSH(&rig->ports, port);
    return fake->port = port;
}

void rig_end(struct fake_port *port, size_t unsent)
{
    struct rig *rig = port->rig;
    for (size_t i = port->held.count - unsent; i < port->held.count; i++)
        rig->records[port->held.items[i].number].runs--;
    port_close(port->port, unsent, FAULT_CRASHED, "it died");
    if (rig->routees[port->routee].port == port)
        rig->routees[port->routee].port = NULL;
    for (size_t i = 0; i < rig->ports.count; i++)
        if (rig->ports.items[i] == port)
            rig->ports.items[i] = rig->ports.items[--rig->ports.count];
    VEC_FREE(&port->held);
    free(port);
}

int rig_send(struct rig *rig, int sender, enum send_kind kind, int key)
{
    int number = rig->sent++;
    assert(number < RIG_MESSAGES);
    char body[32];
    snprintf(body, sizeof body, "%d\t%d", key, number);
    rig->records[number] = (struct record){.kind = kind, .sender = sender, .key = key};
    sender_submit(
        rig->senders[sender], rig->router,
        &(struct submission){.kind = kind, .id = (uint64_t)number, .body = bytes_of(body)});
    dispatcher_run(rig->dispatcher);
    return number;
}

void rig_reply(struct fake_port *port, size_t index)
{
    assert(index < port->held.count);
    struct holding *at = &port->held.items[index], holding = *at;
    memmove(at, at + 1, (--port->held.count - index) * sizeof *at);
    char body[32];
    snprintf(body, sizeof body, "reply\t%d", holding.number);
    if (!port_answer(port->port, holding.id, FAULT_NONE, bytes_of(body)))
        abort();
    dispatcher_run(port->rig->dispatcher);
}

void rig_crash(struct rig *rig, int routee, enum prospect prospect)
{
    rig_end(rig->routees[routee].port, 0);
    routee_set_prospect(rig->routees[routee].routee, prospect);
    dispatcher_run(rig->dispatcher);
}

void rig_reply_to_all(struct rig *rig)
{
    dispatcher_run(rig->dispatcher);
    while (router_counters(rig->router)->held > 0)
        VEC_EACH (port, &rig->ports)
            if ((*port)->held.count > 0)
                rig_reply(*port, 0);
}
