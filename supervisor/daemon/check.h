/* `coppice check`: validates a config and starts nothing. */
#ifndef DAEMON_CHECK_H
#define DAEMON_CHECK_H

/* argv[0] is "check". Returns the exit status. */
int check_main(int argc, char **argv);

#endif
