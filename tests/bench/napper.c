/* A routee that sleeps for as many milliseconds as each line says, and then repeats the line. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    char line[32];
    while (fgets(line, sizeof line, stdin)) {
        usleep((useconds_t)strtoul(line, NULL, 10) * 1000);
        fputs(line, stdout);
        fflush(stdout);
    }
    return 0;
}
