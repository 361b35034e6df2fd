/* Lets loops marked `omp simd` call glibc's vector forms of these, which it declares only under -ffast-math. */
#pragma once

#include <math.h>

#if defined(__x86_64__) && !defined(__clang__) && __GLIBC_PREREQ(2, 22)
__attribute__((simd("notinbranch"))) double log(double), exp(double);
#endif
