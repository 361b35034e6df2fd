#include "method/registry.h"

#include "method/fitted/kernel.h"
#include "method/metropolis/kernel.h"
#include "method/nuts/kernel.h"
#include "method/tempering/kernel.h"

const KernelType *const kernel_types[] = {&kernel_metropolis, &kernel_fitted, &kernel_nuts, &kernel_tempering, NULL};
