/* Loading configs from text, for tests of the loader. */
#ifndef SUPPORT_CONFIGS_H
#define SUPPORT_CONFIGS_H

#include "spec/load.h"
#include "spec/plan.h"

/*
 * Each loads the text as /srv/shop/app.ini, with HOME=/home/me, WORDS="two words", EMPTY= and a
 * NOTIFY_SOCKET in the environment.
 */

/* Fails the test on any error. */
struct spec *config_load(const char *text);
/* The errors and warnings, in a string to free. */
char *config_messages(const char *text);
/* The plan of the first process of the section with that name. */
struct plan *config_plan(const char *text, const char *name);

/* Asserts that the words, joined by '|', are `expected`. */
void assert_words(char *const *words, const char *expected);

#endif
