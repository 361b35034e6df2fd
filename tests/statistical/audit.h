/* The checks that a kernel must pass. Each compares many figures with their exact values. */
#pragma once

#include "rig.h"

/* In standard errors. The suite makes about 10,000 comparisons, so right kernels fail it one time in a thousand. */
#define AUDIT_LIMIT 5.3

typedef enum {
    AUDIT_INVARIANCE,   /* exact draws in, exact draws out */
    AUDIT_BALANCE,      /* as many cross between two regions one way as the other */
    AUDIT_MOMENTS,      /* means, variances and correlations over long chains */
    AUDIT_INDEPENDENCE, /* no correlation between chains */
    AUDIT_COUNT,
} AuditKind;

extern const char *const audit_names[AUDIT_COUNT];

/* The comparison that came out worst. */
typedef struct {
    double score; /* in standard errors */
    char figure[64];
} Finding;

typedef struct {
    Finding findings[AUDIT_COUNT]; /* zeroed for a check that does not apply */
    double moving;                 /* the share of transitions that moved; one that never does would pass the rest */
    double variance_error;         /* the largest standard error of a variance, which says how small a bias shows */
} Audit;

/* `effort` multiplies the subject's transitions. */
Audit audit_subject(const Subject *subject, double effort);
