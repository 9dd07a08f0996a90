/*
 * Linked into the aarch64 build in place of a binfmt_misc handler, which would change the whole
 * machine: a program for that processor is run through qemu, and any other as it is.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_emulated(const char *path)
{
    Elf64_Ehdr header = {0};
    int fd = access(path, X_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0)
        return false;
    bool is_read = read(fd, &header, sizeof header) == sizeof header;
    close(fd);
    return is_read && header.e_machine == EM_AARCH64;
}

int execve(const char *path, char *const argv[], char *const envp[])
{
    if (!is_emulated(path))
        return (int)syscall(SYS_execve, path, argv, envp);
    enum { MOST_WORDS = 256 };
    const char *words[MOST_WORDS + 1] = {"qemu-aarch64", "-0", argv[0], path};
    for (size_t from = 1, to = 4; argv[from] && to < MOST_WORDS;)
        words[to++] = argv[from++];
    return (int)syscall(SYS_execve, "/usr/bin/qemu-aarch64", words, envp);
}

int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

/* The kernel gives no interpreter a file whose descriptor the exec would close. */
int fexecve(int fd, char *const argv[], char *const envp[])
{
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", fd);
    errno = ENOENT;
    return fcntl(fd, F_GETFD) & FD_CLOEXEC ? -1 : execve(path, argv, envp);
}
