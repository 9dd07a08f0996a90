/* The properties that a config keeps, whatever its format. */
#ifndef FUZZ_CONFIG_H
#define FUZZ_CONFIG_H

#include "fuzz/fuzz.h"
#include "spec/spec.h"

/*
 * The input is the file `name`. After each line of "====" another file follows: .env, then
 * conf.d/a.ini, conf.d/b.env and, for a Procfile, the value of --formation.
 */
void fuzz_config(const char *name, enum config_format format, struct bytes input);

#endif
