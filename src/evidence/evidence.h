/* ln Z of a converged run. */
#pragma once

#include "evidence/final_draws.h"

/* {"value", "error", "method"}, or {"reason"}. A failure of the likelihood or the file is a reason too. After an
 * interrupt the result means nothing. */
json_t *evidence_find(FinalDraws *final);
