/* A run as one HTML page that needs no other file. */
#pragma once

#include "draws/samples.h"

GBytes *page_render(const Samples *samples, GError **error);
