#include "base/fault.h"

#include "base/alloc.h"

const char *fault_name(unsigned fault)
{
    static const char *const names[] = {
        [FAULT_NONE] = "none",
        [FAULT_UNKNOWN_NAME] = "unknown_name",
        [FAULT_NO_PROTOCOL] = "no_protocol",
        [FAULT_STOPPED] = "stopped",
        [FAULT_CRASHED] = "crashed",
        [FAULT_TIMEOUT] = "timeout",
        [FAULT_PROTOCOL] = "protocol",
        [FAULT_REFUSED] = "refused",
        [FAULT_INVALID] = "invalid",
        [FAULT_BUSY] = "busy",
        [FAULT_STORAGE] = "storage",
    };
    return fault < COUNT_OF(names) ? names[fault] : "unknown";
}
