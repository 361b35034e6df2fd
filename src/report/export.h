/* The posterior draws as text, with every digit. An export replaces an earlier one, but any other file only with
 * `overwrite`, and none until all of its own are written. */
#pragma once

#include "draws/samples.h"

/* root_1.txt and so on, root.paramnames, root.ranges, root.covmat and root.properties.ini. */
bool export_getdist(const Samples *samples, const char *root, bool overwrite, GError **error);

/* root.csv: chain, draw, the weight if rows have one, then the quantities and the statistics. */
bool export_csv(const Samples *samples, const char *root, bool overwrite, GError **error);

/* root_1.csv and so on, as CmdStan writes them. */
bool export_stan(const Samples *samples, const char *root, bool overwrite, GError **error);
