/* Rank 0's loop: rounds, checkpoints and the stopping rule, from the first start to the finished file. */
#pragma once

#include "run/session.h"

/* Returns how the run ended, with a sentence in `*message`, or sets `error`. */
ExitStatus drive_run(Session *session, char **message, GError **error);
