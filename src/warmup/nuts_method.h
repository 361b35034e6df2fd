/* Warm-up and review for the NUTS kernel. The target must have a gradient. */
#pragma once

#include "warmup/method.h"

extern const MethodType method_nuts;
