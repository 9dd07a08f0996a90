#include "spec/import/groups.h"

#include <inttypes.h>

#include "base/record.h"
#include "spec/characters.h"
#include "spec/import/names.h"
#include "spec/storage.h"
#include "spec/transcript.h"

enum { USUAL_PRIORITY = 999, LISTENER_PRIORITY = -1 };

struct grouping {
    struct conversion *conversion;
    const struct import *import;
    group_list groups;
    VEC(struct ini) patches;
    struct table listed; /* the programs of a [group:NAME], by header */
    int64_t process_count;
    bool is_full;
};

static bool is_kind(const struct ini_section *section, const char *kind)
{
    return section->name && !strcmp(section->kind, kind);
}

static int64_t read_integer(struct grouping *grouping, const struct group *group,
                            const struct ini_section *section, const char *key, int64_t fallback)
{
    struct reading reading;
    reading_open(&reading, grouping->conversion, section);
    reading.names.program_name = section->name;
    reading.names.group_name = group->section->name;
    int64_t number = option_integer(&reading, option_find(&reading, key), fallback);
    reading_close(&reading);
    return number;
}

static bool has_same_keys(const struct raw_section *a, const struct raw_section *b)
{
    bool is_same = a->entries.count == b->entries.count;
    for (size_t i = 0; is_same && i < a->entries.count; i++)
        is_same = !strcmp(a->entries.items[i].key, b->entries.items[i].key) &&
                  !strcmp(a->entries.items[i].value, b->entries.items[i].value);
    return is_same;
}

static void drop_members(struct group *group)
{
    VEC_EACH (member, &group->members)
        VEC_FREE(&member->keys.entries);
    VEC_FREE(&group->members);
}

static void free_group(struct group *group)
{
    drop_members(group);
    buf_free(&group->source);
    buf_free(&group->record);
}

static bool has_room(struct grouping *grouping, const struct ini_section *program, int64_t count)
{
    if (grouping->is_full)
        return false;
    grouping->is_full = count > MAX_POOL_SIZE || grouping->process_count + count > MAX_WORKERS;
    if (grouping->is_full)
        report_error(grouping->import->diagnostics, program->origin,
                     "this passes the limit of %d processes of one program, or %d in all",
                     MAX_POOL_SIZE, MAX_WORKERS);
    return !grouping->is_full;
}

static void convert_member(struct grouping *grouping, const struct instance *instance,
                           bool is_first, struct group_member *member)
{
    VEC_FREE(&member->keys.entries);
    member->keys = (struct raw_section){.origin = instance->program->origin};
    member->theirs = convert_process(grouping->conversion, instance, &member->keys);
    if (is_first)
        member->keys.comments = instance->program->comments;
    for (size_t i = 0; !is_first && i < member->keys.entries.count; i++)
        member->keys.entries.items[i].comments = (struct comments){0};
}

/* Stops at the first process with an error, as the rest would repeat it. */
static void add_members(struct grouping *grouping, struct group *group, struct instance instance)
{
    const struct ini_section *program = instance.program;
    int64_t priority = read_integer(grouping, group, program, "priority", USUAL_PRIORITY);
    size_t errors = grouping->import->diagnostics->errors;
    for (int64_t i = 0; i < instance.count && errors == grouping->import->diagnostics->errors &&
                        has_room(grouping, program, instance.count);
         i++, instance.number++) {
        struct group_member member = {.priority = priority, .position = group->members.count};
        convert_member(grouping, &instance, i == 0, &member);
        VEC_PUSH(&group->members, member);
    }
}

static bool could_be_pool(const struct group *group)
{
    bool fits = group->members.count > 1;
    for (size_t i = 0; fits && i < group->members.count; i++) {
        const struct group_member *member = &group->members.items[i];
        char *name = xasprintf("%s.%zu", group->name, i + 1);
        fits = !strcmp(member->theirs.name, name) &&
               has_same_keys(&member->keys, &group->members.items[0].keys);
        free(name);
    }
    return fits;
}

static struct instance first_process(struct grouping *grouping, const struct group *group,
                                     const struct ini_section *program)
{
    return (struct instance){
        .program = program,
        .group_name = group->section->name,
        .number = read_integer(grouping, group, program, "numprocs_start", 0),
        .count = read_integer(grouping, group, program, "numprocs", 1),
        .has_socket = group->section == program && is_kind(program, "fcgi-program"),
        .is_listener = is_kind(program, "eventlistener"),
    };
}

static void add_program(struct grouping *grouping, struct group *group,
                        const struct ini_section *program)
{
    struct instance instance = first_process(grouping, group, program);
    if (instance.count < 1) {
        report_warning(grouping->import->diagnostics, program->origin,
                       "[%.200s] has no processes, as numprocs is %" PRId64, program->header,
                       instance.count);
        return;
    }
    if (group->section == program && instance.number == 1 && instance.count > 1) {
        instance.is_routee = true;
        add_members(grouping, group, instance);
        instance.is_routee = false;
        group->has_routee_keys = could_be_pool(group);
        if (group->has_routee_keys)
            group->form = AS_POOL;
        else
            drop_members(group);
    }
    if (group->form != AS_POOL)
        add_members(grouping, group, instance);
    grouping->process_count += grouping->is_full ? 0 : instance.count;
}

/* For a pool that had to become a group, whose members have no $COPPICE_INSTANCE. */
static void convert_again(struct grouping *grouping, struct group *group)
{
    struct ini *ini = &grouping->conversion->ini, file = *ini;
    *ini = group->ini;
    struct instance instance = first_process(grouping, group, group->section);
    VEC_EACH (member, &group->members) {
        convert_member(grouping, &instance, member == group->members.items, member);
        instance.number++;
    }
    *ini = file;
}

static const struct ini_section *find_program(const struct ini *ini, const char *kind,
                                              const char *name)
{
    char *header = xasprintf("%s:%s", kind, name);
    const struct ini_section *section = table_get_name(&ini->by_header, header);
    free(header);
    return section;
}

static void add_listed(struct grouping *grouping, struct group *group, struct reading *reading,
                       const char *name)
{
    const struct ini *ini = &grouping->conversion->ini;
    const struct ini_option *option = option_find(reading, "programs");
    const struct ini_section *plain = find_program(ini, "program", name);
    const struct ini_section *fastcgi = find_program(ini, "fcgi-program", name);
    const struct ini_section *program = plain ? plain : fastcgi;
    if (!program) {
        option_error(reading, option,
                     "there is no [program:%.200s]; list programs with commas between them", name);
        return;
    }
    if (plain && fastcgi)
        option_error(reading, option, "\"%.200s\" is both a program and an fcgi-program", name);
    else if (fastcgi)
        option_warning(
            reading, option,
            "in a group, the fcgi-program \"%.200s\" gets no socket, as under supervisord", name);
    table_put_name(&grouping->listed, program->header, (void *)program);
    ini_save(program, &group->source);
    add_program(grouping, group, program);
}

static void add_all_listed(struct grouping *grouping, struct group *group)
{
    struct reading reading;
    reading_open(&reading, grouping->conversion, group->section);
    const char *list = option_text(&reading, option_find(&reading, "programs"));
    char *rest = list && *list ? arena_text(&reading.arena, list) : NULL;
    if (!rest)
        report_warning(grouping->import->diagnostics, group->section->origin,
                       "[%.200s] has no processes; add `programs = ...`", group->section->header);
    for (char *at = rest; at && (at = strchr(at, '\n'));)
        *at = ' ';
    for (char *name; (name = strsep(&rest, ","));)
        add_listed(grouping, group, &reading, trim(name));
    reading_close(&reading);
}

/* Of a group's processes with one name, supervisord runs the last. */
static void drop_repeated_members(const struct grouping *grouping, struct group *group)
{
    struct table last = {0};
    VEC_EACH (member, &group->members)
        table_put_name(&last, member->theirs.name, member);
    size_t count = 0;
    VEC_EACH (member, &group->members) {
        if (table_get_name(&last, member->theirs.name) == member) {
            group->members.items[count++] = *member;
            continue;
        }
        report_warning(grouping->import->diagnostics, member->keys.origin,
                       "[%.200s] has more than one process called \"%.200s\", and only the last "
                       "runs, as under supervisord; list each once, with its own `process_name`",
                       group->section->header, member->theirs.name);
        VEC_FREE(&member->keys.entries);
    }
    group->members.count = count;
    table_free(&last);
}

static void add_group(struct grouping *grouping, const struct ini_section *section)
{
    struct group group = {section, grouping->conversion->ini,
                          import_name(grouping->import, section->name, section->origin),
                          .form = AS_GROUP};
    bool is_listener = is_kind(section, "eventlistener");
    group.priority = read_integer(grouping, &group, section, "priority",
                                  is_listener ? LISTENER_PRIORITY : USUAL_PRIORITY);
    if (grouping->conversion->ini.defaults.options.count)
        ini_save(&grouping->conversion->ini.defaults, &group.source);
    ini_save(section, &group.source);
    record_begin(&group.record, "group");
    record_put_text(&group.record, "name", section->name);
    record_put_number(&group.record, "priority", (uint64_t)group.priority);
    if (is_listener)
        manifest_put_pool(grouping->conversion, section, &group.record);
    if (is_kind(section, "group"))
        add_all_listed(grouping, &group);
    else
        add_program(grouping, &group, section);
    drop_repeated_members(grouping, &group);
    VEC_EACH (member, &group.members)
        member->name = import_name(grouping->import, member->theirs.name, member->keys.origin);
    if (group.members.count == 1 && !strcmp(group.members.items[0].name, group.name))
        group.form = AS_WORKER;
    VEC_PUSH(&grouping->groups, group);
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_member_priority(const void *left, const void *right)
{
    const struct group_member *a = left, *b = right;
    int order = compare(a->priority, b->priority);
    return order ? order : compare((int64_t)a->position, (int64_t)b->position);
}

static int by_group_priority(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    int order = compare(a->priority, b->priority);
    return order ? order : strcmp(a->name, b->name);
}

/* Leaves out the key called `except`, if any. */
static void copy_keys(struct raw_section *to, const struct raw_section *from, const char *except)
{
    to->tie = from->tie;
    to->inherits_directory = from->inherits_directory;
    to->server_url = from->server_url;
    VEC_EACH (entry, &from->entries)
        if (!except || strcmp(entry->key, except) != 0)
            VEC_PUSH(&to->entries, *entry);
}

/* On the group, it lets `start GROUP` start them all, as `supervisorctl start GROUP:*` does. */
static const struct entry *shared_autostart(const struct group *group)
{
    const struct entry *first = raw_find(&group->members.items[0].keys, "autostart");
    VEC_EACH (member, &group->members) {
        const struct entry *entry = raw_find(&member->keys, "autostart");
        /* A member's own variables are not its group's. */
        if (!first || !entry || strcmp(entry->value, first->value) != 0 ||
            strchr(entry->value, '$'))
            return NULL;
    }
    return first;
}

static void put_members(const struct import *import, struct group *group, struct raw_section *top)
{
    struct group_member *members = group->members.items;
    size_t count = group->members.count;
    qsort(members, count, sizeof *members, by_member_priority);
    bool is_ordered = members[0].priority != members[count - 1].priority;
    if (count > 1)
        import_entry(import, top, "start", top->origin, is_ordered ? "staggered" : "parallel");
    if (is_ordered)
        import_entry(import, top, "stop_order", top->origin, "together");
    const struct entry *autostart = shared_autostart(group);
    if (autostart)
        VEC_PUSH(&top->entries, *autostart);
    VEC_EACH (member, &group->members) {
        struct raw_section *worker =
            document_add_section(import->document, "worker", member->node, member->keys.origin);
        if (is_kind(group->section, "group"))
            worker->comments = member->keys.comments;
        import_entry(import, worker, "group", worker->origin, "%s", group->node);
        copy_keys(worker, &member->keys, autostart ? "autostart" : NULL);
    }
}

static void put_group(const struct import *import, struct group *group)
{
    static const char *const kinds[] = {
        [AS_GROUP] = "group", [AS_WORKER] = "worker", [AS_POOL] = "pool"};
    const struct raw_section *first = &group->members.items[0].keys;
    struct raw_section *top =
        document_add_section(import->document, kinds[group->form], group->node,
                             group->form == AS_GROUP ? group->section->origin : first->origin);
    top->comments = group->form == AS_GROUP ? group->section->comments : first->comments;
    top->tie = first->tie == TIE_DIALOGUE ? TIE_DIALOGUE : TIE_NONE;
    if (group->form == AS_POOL)
        import_entry(import, top, "size", top->origin, "%zu", group->members.count);
    if (group->form == AS_GROUP)
        put_members(import, group, top);
    else
        copy_keys(top, first, NULL);
}

static void add_to_manifest(struct buf *out, const struct group *group)
{
    buf_append(out, group->record.data, group->record.length);
    record_put_text(out, "node", group->node);
    record_put_number(out, "form", group->form);
    record_put_bytes(out, "source", bytes_in(&group->source));
    record_end(out);
    VEC_EACH (member, &group->members) {
        record_begin(out, "process");
        record_put_text(out, "name", member->theirs.name);
        record_put_text(out, "node", member->node);
        buf_puts(out, member->theirs.description);
    }
}

static void note_copies(const struct grouping *grouping)
{
    VEC_EACH (group, &grouping->groups) {
        if (group->form != AS_GROUP || is_kind(group->section, "group") || group->members.count < 2)
            continue;
        import_note(grouping->import,
                    "Copies made by numprocs have a section each, to keep their names. One "
                    "[pool:%s] with `size = %zu` would call them %s.1 and on.",
                    group->name, group->members.count, group->name);
        return;
    }
}

/* supervisord shuts down one group at a time, even if all have the same priority. */
static void put_order(struct grouping *grouping, struct raw_section *root)
{
    const struct group *first = NULL, *last = NULL;
    if (grouping->groups.count)
        qsort(grouping->groups.items, grouping->groups.count, sizeof *first, by_group_priority);
    VEC_EACH (group, &grouping->groups) {
        last = group->members.count ? group : last;
        first = first ? first : last;
    }
    if (first == last)
        return;
    if (first->priority != last->priority)
        import_entry(grouping->import, root, "start", root->origin, "staggered");
    import_entry(grouping->import, root, "stop_order", root->origin, "reverse_at_shutdown")
        ->comments.beside = "# sections are in order of priority and name";
}

static void add_groups(struct grouping *grouping)
{
    const struct ini *ini = &grouping->conversion->ini;
    VEC_EACH (section, &ini->sections)
        if (is_kind(*section, "group"))
            add_group(grouping, *section);
    VEC_EACH (section, &ini->sections)
        if ((is_kind(*section, "program") || is_kind(*section, "fcgi-program") ||
             is_kind(*section, "eventlistener")) &&
            !table_get_name(&grouping->listed, (*section)->header))
            add_group(grouping, *section);
    table_free(&grouping->listed);
    grouping->listed = (struct table){0};
}

/* The order in which supervisord tries to add groups of one name. */
static bool comes_before(const struct group *a, const struct group *b)
{
    static const char *const kinds[] = {"group", "program", "eventlistener"};
    int order = compare(a->priority, b->priority);
    for (size_t i = 0; !order && i < COUNT_OF(kinds); i++)
        order = is_kind(b->section, kinds[i]) - is_kind(a->section, kinds[i]);
    return order < 0;
}

/* Of the groups with one name, supervisord runs the first. */
static void drop_repeated_groups(struct grouping *grouping)
{
    struct table first = {0};
    VEC_EACH (group, &grouping->groups) {
        const struct group *rival = table_get_name(&first, group->section->name);
        if (!rival || comes_before(group, rival))
            table_put_name(&first, group->section->name, group);
    }
    group_list kept = {0};
    VEC_EACH (group, &grouping->groups) {
        const struct group *winner = table_get_name(&first, group->section->name);
        if (winner == group) {
            VEC_PUSH(&kept, *group);
            continue;
        }
        report_warning(grouping->import->diagnostics, group->section->origin,
                       "[%.200s] does not run, as under supervisord, because [%.200s] at %s:%u "
                       "has its name; rename one",
                       group->section->header, winner->section->header,
                       winner->section->origin.file, winner->section->origin.line);
        free_group(group);
    }
    VEC_FREE(&grouping->groups);
    grouping->groups = kept;
    table_free(&first);
}

static void drop_patched(struct grouping *grouping, struct bytes patch)
{
    struct table patched = {0};
    bool is_cleared = false;
    for (struct record record; record_next(&patch, &record);) {
        struct bytes name = record_bytes(&record, "name");
        is_cleared |= record_is(&record, "clear");
        if (name.data)
            table_put(&patched, name.data, name.size, grouping);
    }
    size_t count = 0;
    VEC_EACH (group, &grouping->groups) {
        if (is_cleared || table_get_name(&patched, group->section->name))
            free_group(group);
        else
            grouping->groups.items[count++] = *group;
    }
    grouping->groups.count = count;
    table_free(&patched);
}

static void apply_patch(struct grouping *grouping, struct bytes patch)
{
    struct ini *ini = &grouping->conversion->ini, file = *ini;
    drop_patched(grouping, patch);
    for (struct record record; record_find(&patch, "group", &record);) {
        *ini = (struct ini){.arena = file.arena};
        ini_restore(ini, record_bytes(&record, "source"));
        add_groups(grouping);
        VEC_PUSH(&grouping->patches, *ini);
    }
    *ini = file;
}

void convert_groups(struct conversion *conversion, struct raw_section *root)
{
    struct grouping grouping = {.conversion = conversion, .import = conversion->import};
    add_groups(&grouping);
    drop_repeated_groups(&grouping);
    if (transcript_note(PATCH_NOTE).size)
        apply_patch(&grouping, transcript_note(PATCH_NOTE));
    names_assign(&grouping.groups, transcript_note(NAMES_NOTE), &grouping.import->document->arena);
    VEC_EACH (group, &grouping.groups)
        if (group->has_routee_keys && group->form != AS_POOL)
            convert_again(&grouping, group);
    note_copies(&grouping);

    put_order(&grouping, root);
    VEC_EACH (group, &grouping.groups) {
        /* One with no processes is only in the manifest, so that supervisorctl knows it. */
        if (group->members.count && !grouping.is_full)
            put_group(conversion->import, group);
        add_to_manifest(&conversion->manifest, group);
        free_group(group);
    }
    VEC_FREE(&grouping.groups);
    VEC_EACH (patch, &grouping.patches)
        ini_free(patch);
    VEC_FREE(&grouping.patches);
}

void supervisord_identify(const struct section *section, const char *name, struct scope *scope)
{
    bool is_member = section->kind == SECTION_WORKER && section->parent->index;
    const char *colon = strchr(name, ':'), *top = is_member ? section->parent->name : section->name;
    char *group = xstrndup(top, strcspn(top, ":"));
    scope_set(scope, "SUPERVISOR_ENABLED", "1", RANK_GIVEN);
    if (section->templates && section->templates->server_url)
        scope_set(scope, "SUPERVISOR_SERVER_URL", section->templates->server_url, RANK_GIVEN);
    scope_set(scope, "SUPERVISOR_PROCESS_NAME", colon ? colon + 1 : name, RANK_GIVEN);
    scope_set(scope, "SUPERVISOR_GROUP_NAME", group, RANK_GIVEN);
    free(group);
}
