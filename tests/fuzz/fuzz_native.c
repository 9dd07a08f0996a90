/* Coppice's own files, with includes and env files, and the guess at a file's format. */
#include "fuzz/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_config("coppice.ini", FORMAT_UNKNOWN, (struct bytes){(const char *)data, size});
    return 0;
}
