/*
 * The front of a section with `port`: a worker that runs HAProxy, and keeps it in step with the
 * section's processes. It is a client of the control socket, so it serves on while the supervisor
 * is replaced. It is this same program under another name, so that there is nothing more to
 * install.
 */
#ifndef FRONT_FRONT_H
#define FRONT_FRONT_H

/* The arguments are those that spec/front.c gives. The public socket is descriptor 3. */
int front_main(int argc, char **argv);

#endif
