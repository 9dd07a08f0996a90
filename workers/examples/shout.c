/* A routee for `protocol = tagged`: replies with each message in capitals. It needs no library. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    puts("ready to shout"); /* a line with no id goes to the log */
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        /* The id and the tab before the message go back as they came. */
        for (ssize_t i = 0; i < length; i++)
            line[i] = (char)toupper((unsigned char)line[i]);
        fwrite(line, 1, (size_t)length, stdout);
    }
    free(line);
    return 0;
}
