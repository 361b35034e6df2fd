#pragma once

#include "report/diagnosis.h"

/* Weighs the tests of a diagnosis whose own verdict is not yet set. */
Verdict verdict_reach(const Diagnosis *diagnosis);
void verdict_clear(Verdict *verdict);
