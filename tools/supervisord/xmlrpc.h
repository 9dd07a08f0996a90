/* XML-RPC's documents, to and from JSON values. Base64 and dates are read as strings. */
#ifndef SUPERVISORD_XMLRPC_H
#define SUPERVISORD_XMLRPC_H

#include "base/bytes.h"
#include "supervisord/faults.h"

enum { XMLRPC_DEPTH_MAX = 128 }; /* of elements */

/* `params` is an array. */
void xmlrpc_write_call(struct buf *out, const char *method, const json_t *params);
void xmlrpc_write_answer(struct buf *out, struct answer answer);

/* Each is false if the document is not one. Otherwise the caller releases what it gives. */
bool xmlrpc_read_call(struct bytes document, json_t **method, json_t **params);
bool xmlrpc_read_answer(struct bytes document, struct answer *answer);

#endif
