/* Logarithms of distribution functions. GSL's own underflow in the far tails, where a truncated prior may well lie. */
#pragma once

#include <stdbool.h>

#define LOG_SQRT_2PI 0.91893853320467274178

/* ln Gamma(x) less Stirling's formula. */
double stirling_error(double x);
double digamma(double x);

/* ln r - (r - 1) */
double log_shortfall(double ratio);

/* The mass of gamma(shape, 1) above or below x, and the density of ln x there. */
double log_gamma_tail(double x, double shape, bool above);
double log_gamma_density(double x, double shape);

/* The mass of beta(a, b) below the x with these log odds, which keep the digits of both x and 1 - x; and the density of
 * the log odds there. */
double log_beta_below(double log_odds, double a, double b);
double log_beta_density(double log_odds, double a, double b);
