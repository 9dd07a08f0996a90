/*
 * Linked into the static programs alone. glibc would load whichever modules /etc/nsswitch.conf
 * names, and they may be missing or made for another glibc. These two sources are built in.
 */
#include <stdlib.h>

#ifdef __GLIBC__
#include <nss.h>

#if !__GLIBC_PREREQ(2, 34)
#error "A static build needs glibc 2.34 or later, or another C library such as musl."
#endif

__attribute__((constructor)) static void use_built_in_lookups(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("hosts", "files dns");
}
#endif
