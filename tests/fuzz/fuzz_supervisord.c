/* The importer of supervisord's files. */
#include "fuzz/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_config("coppice.conf", FORMAT_SUPERVISORD, (struct bytes){(const char *)data, size});
    return 0;
}
