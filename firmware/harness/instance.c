/* An export with one state, so that the ELF's size includes it. */
#include "model.c"

model_state model_instance;
