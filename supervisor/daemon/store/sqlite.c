#include "daemon/store/sqlite.h"

#ifdef STATIC_SQLITE

#define LINK(name) sqlite3_##name,

struct sqlite sqlite = {EACH_SQLITE_FUNCTION(LINK)};

bool sqlite_load(struct buf *error)
{
    (void)error;
    return true;
}

#else

#include <dlfcn.h>

#define FIND(name) is_whole = is_whole && (sqlite.name = dlsym(library, "sqlite3_" #name));

struct sqlite sqlite;

bool sqlite_load(struct buf *error)
{
    void *library = dlopen("libsqlite3.so.0", RTLD_NOW);
    bool is_whole = library;
    EACH_SQLITE_FUNCTION(FIND)
    if (!is_whole)
        buf_printf(error, "cannot load SQLite: %s", dlerror());
    return is_whole;
}

#endif
