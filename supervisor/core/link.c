/* Links, from the config and from run time, and how an abnormal end travels along them. */
#include "core/internal.h"

void link_add(struct launch *owner, struct unit *peer)
{
    if (!unit_is_worker(peer) || peer == owner->unit)
        return;
    struct bond *bond = xmalloc(sizeof *bond);
    *bond = (struct bond){.owner = owner, .peer = peer};
    list_append(&owner->bonds, &bond->in_owner);
    list_append(&peer->bonds, &bond->in_peer);
}

void bond_free(struct bond *bond)
{
    list_remove(&bond->in_owner);
    list_remove(&bond->in_peer);
    free(bond);
}

void link_remove(struct launch *owner, const struct unit *peer)
{
    LIST_EACH (entry, &owner->bonds) {
        struct bond *bond = CONTAINER_OF(entry, struct bond, in_owner);
        if (bond->peer == peer)
            bond_free(bond);
    }
}

void node_list_bonds(const struct node *node, node_list *peers)
{
    const struct launch *launch = unit_of(node)->launch;
    if (launch)
        LIST_EACH (entry, &launch->bonds)
            VEC_PUSH(peers, &CONTAINER_OF(entry, struct bond, in_owner)->peer->node);
}

struct spread {
    struct tree *tree;
    unit_list *dead;
    const struct unit *from;
    const char *reason;
    uint64_t mark; /* two workers may be linked more than once */
};

static void reach(const struct spread *spread, struct unit *peer)
{
    struct tree *tree = spread->tree;
    if (!peer->launch || peer->going_down || peer->mark == spread->mark)
        return;
    peer->mark = spread->mark;

    const char *from = spread->from->node.name;
    if (peer->launch->traps_exits) {
        emit(tree, (struct effect){.kind = EFFECT_TELL_EXIT,
                                   .node = &peer->node,
                                   .launch = peer->launch->number,
                                   .text = step_text(tree, "%s %s", from, spread->reason)});
        return;
    }
    struct cause *cause = cause_new(tree, CAUSE_LINK, peer, spread->from->cause,
                                    "%s is linked to %s", peer->node.name, from);
    outage_take_down(tree, peer, cause);
    cause_release(cause);
    operations_note_crash(tree, peer->launch);
    VEC_PUSH(spread->dead, peer);
}

void link_spread(struct tree *tree, unit_list *dead, const char *reason)
{
    for (size_t i = 0; i < dead->count; i++) {
        const struct unit *from = dead->items[i];
        if (i)
            reason = step_text(tree, "link=%s", from->cause->because->subject);
        struct spread spread = {tree, dead, from, reason, ++tree->last_mark};

        VEC_EACH (peer, &from->linked)
            reach(&spread, *peer);
        LIST_EACH (entry, &from->launch->bonds)
            reach(&spread, CONTAINER_OF(entry, struct bond, in_owner)->peer);
        LIST_EACH (entry, &from->bonds) {
            const struct launch *owner = CONTAINER_OF(entry, struct bond, in_peer)->owner;
            if (owner == owner->unit->launch)
                reach(&spread, owner->unit);
        }
    }
}
