/* Fits a mixture to a swarm by weighted EM, and gives it more components where the swarm can pay for them. */
#pragma once

#include "numeric/mixture.h"
#include "numeric/weighted_points.h"

/* Starts from the mixture as it is, and stays near it where the swarm is thin. Every mode keeps some weight. */
void mixture_fit(Mixture *mixture, const Swarm *swarm, size_t most_components);
