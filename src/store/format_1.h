/* Brings what release 0.1.0 stored up to date as it is read. */
#pragma once

#include "store/checkpoint.h"

void format_1_upgrade(RunHeader *header);
