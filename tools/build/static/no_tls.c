/* These stand for the GnuTLS functions that libmicrohttpd's archive names; see static.mk. */
#include <stdlib.h>

int no_tls_to_set_up(void);
void no_tls(void);

int no_tls_to_set_up(void)
{
    return 0;
}

/* Only a server with TLS would come here, and must not take its work for done. */
void no_tls(void)
{
    abort();
}
