/* Gives each file on the command line to a fuzz target, with no need for clang. */
#include <stdio.h>

#include "fuzz/fuzz.h"

int main(int argc, char **argv)
{
    REQUIRE_OF(argc > 1, "name the files to replay");
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "Replaying %s\n", argv[i]);
        FILE *file = fopen(argv[i], "rb");
        REQUIRE_OF(file, argv[i]);
        struct buf input = {0};
        for (size_t size; (size = fread(buf_reserve(&input, BUFSIZ), 1, BUFSIZ, file));)
            buf_commit(&input, size);
        fclose(file);
        char *data = exact_copy(bytes_in(&input));
        LLVMFuzzerTestOneInput((const uint8_t *)data, input.length);
        free(data);
        buf_free(&input);
    }
    return 0;
}
