/* The importer of Procfiles, with their .env and --formation. */
#include "fuzz/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_config("Procfile", FORMAT_PROCFILE, (struct bytes){(const char *)data, size});
    return 0;
}
