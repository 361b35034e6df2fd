/* Numbers whose digits follow their uncertainty. Every string is the caller's to free; an undefined figure is "-". */
#pragma once

#include "stats/estimate.h"

/* How to print the values of one quantity. */
typedef struct {
    int first_place, last_place; /* the powers of ten of a typical value's first and last digit */
    int exponent;                /* the power of ten that is written after the digits; 0 for none */
    double anchors[3];           /* bounds and zero, or NaN: a value near one needs digits to show how near */
    bool exact;                  /* there is no uncertainty to follow */
} Digits;

/* Two digits of the uncertainty. */
Digits digits_for(double value, double uncertainty);

/* Follows the sd, or the 68% interval where heavy tails make that much the narrower. */
Digits digits_of_estimate(const Estimate *estimate, const Column *column);

/* The same digits, or more for a value that they would round onto an anchor, or fewer for one far out in a tail. */
Digits digits_at(Digits digits, double value);

char *digits_format(Digits digits, double value);

/* Without the exponent. */
char *digits_format_mantissa(Digits digits, double value);

/* "[1.25, 3.50]" */
char *digits_format_interval(Digits digits, const double interval[2]);

/* "1.25 +/- 0.12" */
char *format_with_error(double value, double error);

/* To two digits of its own. */
char *format_error(double error);

char *format_fixed(double value, int decimals);
char *format_rhat(double rhat);

/* One of the estimate's ESS, or the reason that it means nothing. */
char *format_ess(const Estimate *estimate, double ess);
