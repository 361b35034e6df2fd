#pragma once

#include "sampler/kernel.h"

/* Every kernel that a round may name, and a NULL. */
extern const KernelType *const kernel_types[];
