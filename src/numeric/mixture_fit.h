/* Fits a mixture to a point set by weighted EM, and gives it more components where the point set can pay for them. */
#pragma once

#include "numeric/mixture.h"
#include "numeric/weighted_points.h"

/* Starts from the mixture as it is, and stays near it where the point set is thin. Every mode keeps some weight. */
void mixture_fit(Mixture *mixture, const WeightedPoints *points, size_t most_components);
