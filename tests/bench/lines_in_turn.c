/* lines_in_turn COUNT [SOCKET]: one line at a time to a `serve` socket, or else to a `cat`. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/samples.h"

static void dial(const char *path, int *to, int *from)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    *to = *from = socket(AF_UNIX, SOCK_STREAM, 0);
    if (*to < 0 || connect(*to, (struct sockaddr *)&address, sizeof address) < 0)
        exit(1);
}

static void start_cat(int *to, int *from)
{
    int input[2], output[2];
    if (pipe(input) < 0 || pipe(output) < 0)
        exit(1);
    if (fork() == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        close(input[1]);
        execlp("cat", "cat", NULL);
        _exit(1);
    }
    close(output[1]);
    *to = input[1];
    *from = output[0];
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3)
        return 2;
    int to, from;
    if (argc == 3)
        dial(argv[2], &to, &from);
    else
        start_cat(&to, &from);
    char line[MESSAGE_BYTES + 1], reply[sizeof line];
    memset(line, 'x', MESSAGE_BYTES);
    line[MESSAGE_BYTES] = '\n';
    for (size_t left = strtoul(argv[1], NULL, 10); left > 0; left--)
        if (write(to, line, sizeof line) != sizeof line ||
            read(from, reply, sizeof reply) != sizeof reply ||
            memcmp(line, reply, sizeof line) != 0)
            return 1;
    close(to);
    wait(NULL);
    return 0;
}
