/* The release of supervisord whose ways these programs follow. */
#ifndef SUPERVISORD_VERSION_H
#define SUPERVISORD_VERSION_H

#define SUPERVISOR_VERSION "4.2.5"

#endif
