/* What supervisorctl's options and its [supervisorctl] section say. */
#ifndef SUPERVISORD_CTL_SETTINGS_H
#define SUPERVISORD_CTL_SETTINGS_H

#include <stdbool.h>

/* It owns its texts. All but `url` and `prompt` may be null. */
struct ctl_settings {
    char *config, *url, *username, *password, *prompt, *history_file;
    char *command;       /* the rest of the command line */
    bool names_a_server; /* if not, a running tree of `config` will do */
    bool lacks_section, is_interactive;
};

/* Exits on bad use, and after --help. */
void settings_read(struct ctl_settings *settings, int argc, char **argv);
void settings_release(struct ctl_settings *settings);

#endif
