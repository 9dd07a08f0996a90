/* A reload never takes down what works for the sake of what cannot start. */
#ifndef CORE_RELOAD_VET_H
#define CORE_RELOAD_VET_H

#include "core/reload.h"
#include "spec/obstacle.h"

/* The obstacle for which `plan`, which was made for `spec`, must be refused; or null. */
const struct obstacle *reload_vet(const struct tree *tree, const struct spec *spec,
                                  const reload_plan *plan);

#endif
