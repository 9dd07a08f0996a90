/*
 * A tree's companion is a client that Coppice starts before any worker, and keeps running until the
 * last is gone. It is no node of the tree. It is run as `coppice-rpc --companion SOCKET PID`, with
 * the control socket and the keeper's pid, and these descriptors.
 */
#ifndef WIRE_COMPANION_H
#define WIRE_COMPANION_H

#define COMPANION_PROGRAM "coppice-rpc"
#define COMPANION_OPTION "--companion"
#define COMPANION_READY "READY"

enum {
    COMPANION_MANIFEST_FD = 3, /* a file: the config's manifest */
    COMPANION_FEED_FD,         /* a connection on which `launches` has been asked */
    COMPANION_REPORT_FD,       /* for COMPANION_READY, or why the tree cannot run, in one write */
    COMPANION_FD_COUNT,
};

/* Only a static coppice has it linked in, and then runs itself as the companion. */
__attribute__((weak)) int companion_main(int argc, char **argv);

#endif
