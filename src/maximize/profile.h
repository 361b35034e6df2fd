/* The highest point at each of several values of one parameter. */
#pragma once

#include "maximize/newton.h"

typedef struct {
    const char *name; /* NULL for no profile */
    double from, to;  /* NaN to follow the profile until it has fallen far enough */
    int points;
} ProfileRequest;

typedef struct {
    double value;
    Top top; /* its point is NULL, and its log density -INFINITY, if nothing is allowed at this value */
} Station;

typedef struct {
    size_t column;
    GArray *stations; /* ascending */
} Profile;

/* What a profile starts from. */
typedef struct {
    const Basins *search;
    const Basin *basin;
    const Top *top;
    const Newton *newton;
} Summit;

/* Sets `column`, or says what is wrong with the request. */
bool profile_check(const ProfileRequest *request, const Target *target, Profile *profile, GError **error);

bool profile_trace(Evaluations *pool, const ProfileRequest *request, Summit summit, Profile *profile);
void profile_clear(Profile *profile);

static inline Station *profile_station(const Profile *profile, size_t index)
{
    return &g_array_index(profile->stations, Station, index);
}

/* The outermost values at which twice the fall from `log_density` is `threshold`. NaN where the profile ends first. */
void profile_interval(const Profile *profile, double log_density, double threshold, double interval[2]);
