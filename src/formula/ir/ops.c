#include "formula/ir/ops.h"

#include <math.h>

#include "formula/ir/special.h"
#include "formula/runtime/lanes.h"

#define SCALAR(name, expression)                                                                                       \
    static double scalar_##name(const double *x)                                                                       \
    {                                                                                                                  \
        return expression;                                                                                             \
    }

SCALAR(spread, x[0])
SCALAR(add, x[0] + x[1])
SCALAR(subtract, x[0] - x[1])
SCALAR(multiply, x[0] * x[1])
SCALAR(times, x[0] == 0 ? 0 : x[0] * x[1])
SCALAR(reciprocal, 1 / x[0])
SCALAR(if_less, x[0] < x[1] ? x[2] : x[3])
SCALAR(if_at_most, x[0] <= x[1] ? x[2] : x[3])
SCALAR(if_equal, x[0] == x[1] ? x[2] : x[3])
SCALAR(abs, fabs(x[0]))
SCALAR(sqrt, sqrt(x[0]))
SCALAR(reciprocal_sqrt, 1 / sqrt(x[0]))
SCALAR(exp, exp(x[0]))
SCALAR(decay, exp(-fabs(x[0])))
SCALAR(log, log(x[0]))
SCALAR(log1p, log1p(x[0]))
SCALAR(log_shortfall, log_shortfall(x[0]))
SCALAR(inv_logit, 1 / (1 + exp(-x[0])))
SCALAR(stirling, stirling_error(x[0]))
SCALAR(stirling_slope, lanes_stirling_slope(splat(x[0]))[0])
SCALAR(expm1, expm1(x[0]))
SCALAR(power, pow(x[0], x[1]))
SCALAR(sin, sin(x[0]))
SCALAR(cos, cos(x[0]))
SCALAR(tan, tan(x[0]))
SCALAR(atan, atan(x[0]))
SCALAR(atan2, atan2(x[0], x[1]))
SCALAR(tanh, tanh(x[0]))
SCALAR(erf, erf(x[0]))
SCALAR(erfc, erfc(x[0]))
SCALAR(lgamma, lgamma(x[0]))
SCALAR(digamma, digamma(x[0]))
SCALAR(log_gamma_below, log_gamma_tail(x[0], x[1], false))
SCALAR(log_gamma_above, log_gamma_tail(x[0], x[1], true))
SCALAR(log_beta_below, log_beta_below(x[0], x[1], x[2]))

static const OpInfo table[OP_FACTOR_SLOPES + 1] = {
    [OP_SPREAD] = {1, 0, scalar_spread, .code = "$0"},
    [OP_ADD] = {2, 1, scalar_add, .code = "$0 + $1"},
    [OP_SUBTRACT] = {2, 1, scalar_subtract, .code = "$0 - $1"},
    [OP_MULTIPLY] = {2, 1, scalar_multiply, .code = "$0 * $1"},
    [OP_TIMES] = {2, 2, scalar_times, .code = "lanes_times($0, $1)"},
    [OP_RECIPROCAL] = {1, 8, scalar_reciprocal, .code = "1 / $0"},
    [OP_IF_LESS] = {4, 2, scalar_if_less, .code = "choose(less($0, $1), $2, $3)"},
    [OP_IF_AT_MOST] = {4, 2, scalar_if_at_most, .code = "choose(at_most($0, $1), $2, $3)"},
    [OP_IF_EQUAL] = {4, 2, scalar_if_equal, .code = "choose(equal($0, $1), $2, $3)"},
    [OP_ABS] = {1, 1, scalar_abs, .code = "lanes_abs($0)"},
    [OP_SQRT] = {1, 12, scalar_sqrt, .code = "lanes_sqrt($0)"},
    [OP_RECIPROCAL_SQRT] = {1, 10, scalar_reciprocal_sqrt, .code = "lanes_reciprocal_sqrt($0)",
                            .compact = "1 / lanes_sqrt($0)"},
    [OP_EXP] = {1, 20, scalar_exp, .code = "lanes_exp($0)", .compact = "call_exp($0)"},
    [OP_DECAY] = {1, 20, scalar_decay, .code = "lanes_decay($0)", .compact = "call_exp(-lanes_abs($0))"},
    [OP_LOG] = {1, 30, scalar_log, .code = "lanes_log($0)", .compact = "call_log($0)"},
    [OP_LOG1P] = {1, 40, scalar_log1p, .code = "lanes_log1p($0)", .compact = "call_log1p($0)"},
    [OP_LOG_SHORTFALL] = {1, 32, scalar_log_shortfall, .code = "lanes_log($0) - ($0 - 1)",
                          .compact = "call_log($0) - ($0 - 1)"},
    [OP_INV_LOGIT] = {1, 30, scalar_inv_logit, .code = "1 / (1 + lanes_exp(-$0))",
                      .compact = "1 / (1 + call_exp(-$0))"},
    [OP_STIRLING] = {1, 150, scalar_stirling, .code = "lanes_stirling($0)"},
    [OP_STIRLING_SLOPE] = {1, 120, scalar_stirling_slope, .code = "lanes_stirling_slope($0)"},
    [OP_EXPM1] = {1, 40, scalar_expm1, .library = "expm1"},
    [OP_POWER] = {2, 80, scalar_power, .library = "pow"},
    [OP_SIN] = {1, 40, scalar_sin, .library = "sin"},
    [OP_COS] = {1, 40, scalar_cos, .library = "cos"},
    [OP_TAN] = {1, 50, scalar_tan, .library = "tan"},
    [OP_ATAN] = {1, 50, scalar_atan, .library = "atan"},
    [OP_ATAN2] = {2, 60, scalar_atan2, .library = "atan2"},
    [OP_TANH] = {1, 50, scalar_tanh, .library = "tanh"},
    [OP_ERF] = {1, 50, scalar_erf, .library = "erf"},
    [OP_ERFC] = {1, 60, scalar_erfc, .library = "erfc"},
    [OP_LGAMMA] = {1, 1000, .scalar = scalar_lgamma},
    [OP_DIGAMMA] = {1, 1000, .scalar = scalar_digamma},
    [OP_LOG_GAMMA_BELOW] = {2, 10000, .scalar = scalar_log_gamma_below},
    [OP_LOG_GAMMA_ABOVE] = {2, 10000, .scalar = scalar_log_gamma_above},
    [OP_LOG_BETA_BELOW] = {3, 10000, .scalar = scalar_log_beta_below},
    [OP_INTEGRAL] = {.cost = 700},
    [OP_COMPANION] = {.cost = 100},
    [OP_GATHER] = {.cost = 1},
    [OP_LOCATE] = {.cost = 200},
    [OP_SUM] = {.cost = 1},
    [OP_SUM_LOG] = {.cost = 4},
    [OP_SUM_LOG1P] = {.cost = 3},
    [OP_LARGEST] = {.cost = 2},
    [OP_SCATTER] = {.cost = 2},
    [OP_ACCUMULATE] = {.cost = 1},
};

const OpInfo *op_info(Op op)
{
    return &table[op];
}
