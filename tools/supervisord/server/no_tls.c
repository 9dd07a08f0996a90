/* Stands for each GnuTLS function that libmicrohttpd's archive names; see tools/build/rpc.mk. */
int no_tls(void);

int no_tls(void)
{
    return 0;
}
