#include "daemon/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/libc.h"
#include "daemon/kept.h"
#include "daemon/log/notice.h"
#include "os/holder.h"
#include "os/listen.h"
#include "os/user.h"

/* As under systemd, and as on a loopback port, anyone may connect to `listen` by default. */
enum { LISTEN_MODE = 0666, SERVE_MODE = 0660 };

struct access {
    mode_t mode;
    uid_t uid;
    gid_t gid;
};

struct held_socket {
    char *address, *path; /* no path for TCP */
    int fd;               /* -1 until it could be bound */
    uint16_t port;
    bool is_named;   /* by the config in force */
    bool is_served;  /* by Coppice or a front, which do not let it block */
    size_t launches; /* that have it, which after a failed roll may be all that keeps it */
    struct access access;
    ino_t inode;
};

struct sockets {
    struct daemon *daemon;
    struct table by_address;
};

/* An address as a section names it. */
struct use {
    const struct section *section;
    const struct address *address;
};

typedef VEC(struct use) use_list;

static use_list list_uses(const struct sockets *sockets, const struct spec *spec)
{
    use_list uses = {0};
    VEC_EACH (written, &spec->sections) {
        const struct section *section =
            tree_section_in_force(daemon_tree(sockets->daemon), *written);
        VEC_EACH (address, &section->listen)
            VEC_PUSH(&uses, (struct use){section, address});
        if (section->messages->serve.kind != ADDRESS_NONE)
            VEC_PUSH(&uses, (struct use){section, &section->messages->serve});
    }
    return uses;
}

static bool is_serve(struct use use)
{
    return use.address == &use.section->messages->serve;
}

static void explain(struct use use, struct buf *reason, struct buf *error)
{
    const struct section *section = use.section;
    buf_printf(error, "%s:%u: %s cannot %s on %s: %s", section->origin.file, section->origin.line,
               (section->behind ? section->behind : section)->name,
               is_serve(use) ? "serve" : "listen", use.address->text, buf_text(reason));
}

/* ---- One socket ---- */

/* `owner` is USER or USER:GROUP. */
static bool find_owner(const char *owner, struct access *access, struct buf *reason)
{
    struct users once = {0};
    struct user *user = user_find(&once, 0, owner, reason);
    users_clear(&once);
    if (!user)
        return false;
    access->uid = user->uid;
    access->gid = user->gid;
    user_release(user);
    return true;
}

static bool find_access(struct use use, struct access *access, struct buf *reason)
{
    const struct worker_rules *rules = &use.section->worker;
    *access = (struct access){SERVE_MODE, geteuid(), getegid()};
    if (is_serve(use))
        return true;
    mode_t mask = rules->umask < 0 ? 0 : (mode_t)rules->umask;
    access->mode = rules->listen_mode < 0 ? LISTEN_MODE & ~mask : (mode_t)rules->listen_mode;
    return !rules->listen_owner || find_owner(rules->listen_owner, access, reason);
}

/* Touches the file only where `access` differs from what it has. */
static bool set_access(struct held_socket *held, struct access access, struct buf *reason)
{
    struct access *has = &held->access;
    bool keeps_owner = access.uid == has->uid && access.gid == has->gid;
    if (keeps_owner && access.mode == has->mode)
        return true;
    int error = listen_set_access(held->path, held->inode, access.mode,
                                  keeps_owner ? (uid_t)-1 : access.uid,
                                  keeps_owner ? (gid_t)-1 : access.gid);
    if (error) {
        buf_printf(reason, "cannot give it its listen_mode and listen_owner: %s",
                   error == -EADDRINUSE ? "another file has taken its place" : strerror(-error));
        return false;
    }
    *has = access;
    return true;
}

static void unbind(struct held_socket *held)
{
    if (held->fd < 0)
        return;
    /* Both free the address at once, whoever has a copy of the descriptor. */
    if (held->path)
        listen_unlink(held->path, held->inode);
    else
        shutdown(held->fd, SHUT_RDWR);
    kept_close(&held->fd);
}

/* Returns 0 or a negative errno, with the reason. */
static int bind_anew(struct held_socket *held, struct use use, struct buf *reason)
{
    const struct address *address = use.address;
    struct access access = {0};
    if (address->path && !find_access(use, &access, reason))
        return -EINVAL;
    int fd = address->path ? listen_unix(address->path, access.mode, &held->inode)
                           : listen_tcp(address->host, address->port);
    if (fd < 0) {
        struct buf holder = {0};
        if (fd == -EADDRINUSE && !address->path)
            holder_explain(&address->port, 1, &holder);
        buf_printf(reason, "%s%s%s%s", strerror(-fd), holder.length ? ": " : "", buf_text(&holder),
                   listen_remedy(fd));
        buf_free(&holder);
        return fd;
    }
    kept_close(&held->fd);
    held->fd = fd;
    if (held->address)
        kept_hold(fd, held->inode, "socket %s", held->address);
    held->access = (struct access){access.mode, geteuid(), getegid()};
    if (!address->path || set_access(held, access, reason))
        return 0;
    unbind(held);
    return -EPERM;
}

/* A server tidied up at its exit, or a deploy moved a link. No client could reach it again. */
static bool has_lost_its_file(const struct held_socket *held)
{
    struct stat file;
    if (!held->path)
        return false;
    if (lstat(held->path, &file) < 0)
        return errno == ENOENT;
    return S_ISSOCK(file.st_mode) && file.st_ino != held->inode;
}

static void free_socket(struct held_socket *held)
{
    unbind(held);
    free(held->address);
    free(held->path);
    free(held);
}

/* ---- The table ---- */

static void take_if_kept(struct held_socket *held)
{
    uint64_t inode = 0;
    struct stat file;
    held->fd = kept_take(&inode, "socket %s", held->address);
    held->inode = (ino_t)inode;
    if (held->fd >= 0 && held->path && lstat(held->path, &file) == 0)
        held->access = (struct access){file.st_mode & ALLPERMS, file.st_uid, file.st_gid};
}

/* Adds it if it is new: unbound, unless an earlier supervisor has left it. */
static struct held_socket *socket_at(struct sockets *sockets, const struct address *address)
{
    struct held_socket *held = table_get_name(&sockets->by_address, address->text);
    if (held)
        return held;
    held = xmalloc(sizeof *held);
    *held = (struct held_socket){.address = xstrdup(address->text),
                                 .path = address->path ? xstrdup(address->path) : NULL,
                                 .port = address->port};
    take_if_kept(held);
    table_put_name(&sockets->by_address, held->address, held);
    return held;
}

int sockets_get(struct sockets *sockets, const struct section *section,
                const struct address *address, struct buf *error)
{
    struct use use = {section, address};
    struct held_socket *held = socket_at(sockets, address);
    struct buf reason = {0};
    bool has_failed = (held->fd < 0 || has_lost_its_file(held)) && bind_anew(held, use, &reason);
    if (has_failed)
        explain(use, &reason, error);
    buf_free(&reason);
    return has_failed ? -1 : held->fd;
}

static void close_if_unused(struct sockets *sockets, struct held_socket *held)
{
    if (!held->is_named && !held->launches)
        free_socket(table_remove_name(&sockets->by_address, held->address));
}

void sockets_hold(struct sockets *sockets, const struct section *section)
{
    VEC_EACH (address, &section->listen)
        socket_at(sockets, address)->launches++;
}

void sockets_release(struct sockets *sockets, const struct section *section)
{
    VEC_EACH (address, &section->listen) {
        struct held_socket *held = socket_at(sockets, address);
        held->launches--;
        close_if_unused(sockets, held);
    }
}

/* ---- Changing the config ---- */

static bool is_used(const use_list *uses, const struct held_socket *held)
{
    VEC_EACH (use, uses)
        if (!strcmp(use->address->text, held->address))
            return true;
    return false;
}

/* Whether all that stands in its way is the same port on hosts that the new config gives up. */
static bool will_be_free(const struct sockets *sockets, const use_list *uses,
                         const struct address *address)
{
    VEC(int) leaving = {0};
    size_t cursor = 0;
    for (const struct held_socket *held; (held = table_next(&sockets->by_address, &cursor));)
        if (held->fd >= 0 && !held->path && held->port == address->port && !is_used(uses, held))
            VEC_PUSH(&leaving, held->fd);
    bool is_free =
        listen_is_free_but_for(address->host, address->port, leaving.items, leaving.count);
    VEC_FREE(&leaving);
    return is_free;
}

static bool prepare(struct sockets *sockets, const use_list *uses, struct use use,
                    struct buf *reason)
{
    struct held_socket *held = socket_at(sockets, use.address);
    if (held->fd < 0) {
        int error = bind_anew(held, use, reason);
        return !error ||
               (error == -EADDRINUSE && !held->path && will_be_free(sockets, uses, use.address));
    }
    if (!has_lost_its_file(held))
        return !held->path || find_access(use, &(struct access){0}, reason);
    /* The next process will need a new one. */
    struct held_socket trial = {.path = held->path, .fd = -1};
    int error = bind_anew(&trial, use, reason);
    unbind(&trial);
    return !error;
}

bool sockets_prepare(struct sockets *sockets, const struct spec *spec, struct buf *error)
{
    use_list uses = list_uses(sockets, spec);
    struct buf reason = {0};
    bool is_usable = true;
    /* Twice, since an address that is bound later may take what an earlier one has to wait for. */
    for (size_t i = 0; is_usable && i < 2 * uses.count; i++) {
        struct use use = uses.items[i % uses.count];
        buf_clear(&reason);
        if (!(is_usable = prepare(sockets, &uses, use, &reason)))
            explain(use, &reason, error);
    }
    buf_free(&reason);
    VEC_FREE(&uses);
    return is_usable;
}

void sockets_abort(struct sockets *sockets)
{
    VEC(struct held_socket *) all = {0};
    size_t cursor = 0;
    for (struct held_socket *held; (held = table_next(&sockets->by_address, &cursor));)
        VEC_PUSH(&all, held);
    VEC_EACH (held, &all)
        close_if_unused(sockets, *held);
    VEC_FREE(&all);
}

static void put_in_force(struct held_socket *held, struct use use)
{
    struct buf reason = {0}, error = {0};
    struct access access;
    if (held->fd < 0)
        bind_anew(held, use, &reason);
    else if (held->path && !has_lost_its_file(held) && find_access(use, &access, &reason))
        set_access(held, access, &reason);
    bool is_served = is_serve(use) || use.section->behind;
    if (held->fd >= 0 && held->is_served && !is_served)
        fcntl(held->fd, F_SETFL, 0);
    held->is_served = is_served;
    if (reason.length) {
        explain(use, &reason, &error);
        notice("%s", buf_text(&error));
    }
    buf_free(&reason);
    buf_free(&error);
}

/* What it drops is closed before anything starts, which may want that port for itself. */
static void commit(struct sockets *sockets, const struct spec *spec)
{
    use_list uses = list_uses(sockets, spec);
    size_t cursor = 0;
    for (struct held_socket *held; (held = table_next(&sockets->by_address, &cursor));)
        held->is_named = false;
    VEC_EACH (use, &uses)
        socket_at(sockets, use->address)->is_named = true;
    sockets_abort(sockets);
    VEC_EACH (use, &uses)
        put_in_force(socket_at(sockets, use->address), *use);
    VEC_FREE(&uses);
}

static bool is_wanted_by_any(const struct node *group, const struct address *address)
{
    VEC_EACH (member, &group->members)
        VEC_EACH (own, &(*member)->section->listen)
            if (node_is_wanted(*member) && !strcmp(own->text, address->text))
                return true;
    return false;
}

/* Under `listen_when_stopped = false`. The next start binds it again. */
static void follow_worker(struct sockets *sockets, const struct node *worker)
{
    VEC_EACH (address, &worker->section->listen) {
        struct held_socket *held = socket_at(sockets, address);
        held->is_named = node_is_wanted(worker) || is_wanted_by_any(worker->parent, address);
        close_if_unused(sockets, held);
    }
}

static void on_effect(void *context, const struct effect *effect)
{
    if ((effect->kind == EFFECT_STATE || effect->kind == EFFECT_ADDED ||
         effect->kind == EFFECT_UPDATED) &&
        effect->node->kind == NODE_WORKER && !effect->node->section->worker.listen_when_stopped)
        follow_worker(context, effect->node);
    if ((effect->kind == EFFECT_ADDED || effect->kind == EFFECT_UPDATED) && !effect->node->parent)
        commit(context, effect->node->section->spec);
}

struct sockets *sockets_open(struct daemon *daemon)
{
    struct sockets *sockets = xcalloc(1, sizeof *sockets);
    sockets->daemon = daemon;
    daemon_subscribe(daemon, on_effect, sockets);
    return sockets;
}

void sockets_close(struct sockets *sockets)
{
    size_t cursor = 0;
    for (struct held_socket *held; (held = table_next(&sockets->by_address, &cursor));)
        free_socket(held);
    table_free(&sockets->by_address);
    free(sockets);
}
