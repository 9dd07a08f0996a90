#include <stdio.h>

#include "supervisord/ctl/shell.h"
#include "supervisord/ctl/verbs.h"

int main(int argc, char **argv)
{
    /* `fg` polls for input, so none may lie unseen in a buffer. */
    setvbuf(stdin, NULL, _IONBF, 0);
    struct session session = {0};
    settings_read(&session.settings, argc, argv);
    session_open(&session);
    if (session.settings.command)
        run_command(&session, session.settings.command);
    else
        run_shell(&session);
    int status = session.settings.command ? session.status : EXIT_SUCCESS;
    session_close(&session);
    return fflush(stdout) == 0 && !ferror(stdout) ? status : CTL_FAILED;
}
