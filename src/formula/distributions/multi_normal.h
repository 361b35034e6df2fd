#pragma once

#include "formula/scope.h"

/* The log density of `dim` residuals. NULL after a failure, which `syntax`, that of the covariance, gets the blame for.
 */
Node *multi_normal_density(Scope *scope, Node *residual, size_t dim, const Syntax *syntax, const Value *covariance);
