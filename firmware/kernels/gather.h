/* Layers that only move bytes. */
#pragma once
#include "base.h"

/* A stretch of an output column that comes from one tap. */
typedef struct {
    uint32_t tap, from, to, count;
} dl_piece;
