/* ln Z of a converged run. */
#pragma once

#include "run/final_draws.h"

/* {"value", "error", "method"}, or {"reason"}. `log_mass` is what the method put in the record under that name, or
 * NULL. A failure of the likelihood or the file is a reason too. After an interrupt the result means nothing. */
json_t *evidence_find(FinalDraws *final, const json_t *log_mass);
