#!/usr/bin/env bash
# Fuzzes the formula compiler under AddressSanitizer and UBSan. Needs clang.
# With no arguments it makes a short seeded run. Arguments go to libFuzzer instead: -max_total_time=600, say.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$root/build/fuzz-formula/corpus"
cd "$root/build/fuzz-formula"

# Plugins, Stan and the C compiler are never reached, so none is linked.
printf 'const char embedded_lanes[] = "", embedded_matrices[] = "", embedded_quadrature[] = "";\n' >absent.c
grep -Eho '(plugins|stan)_[a-z_]*\(' "$root"/src/{plugin/plugins,stan/stan}.h | sort -u | grep -Ev 'declare|stan_free' |
    sed 's/.*/void &void) { __builtin_trap(); }/' >>absent.c
read -ra libraries <<<"$(pkg-config --cflags --libs glib-2.0 gsl jansson)"
clang -g -O0 -D_GNU_SOURCE -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=undefined -I"$root/src" \
    "$root"/tests/fuzz/fuzz_formula.c absent.c "$root"/src/{config,table,formula}/*.c "$root"/src/formula/*/*.c \
    "$root"/src/model/{hierarchy,multiplier,space,target*}.c \
    "$root"/src/base/{fingerprint,log,nearest,pack,schema,team}.c "$root"/src/numeric/{dense,product,random}.c "${libraries[@]}" \
    -o fuzz_formula

if (($# == 0)); then
    rm -f corpus/*
    set -- -seed=1 -runs=5000 -verbosity=0
fi
{
    echo 'x,y,k,g,zq name'
    for i in {1..24}; do echo "0.$i,$((i % 5)).5,$((i % 2)),$((i % 3 + 1)),zq$((i % 4))"; done
} >t.csv
cat >corpus/linear <<'END'
a=flat(start=1,width=2)
s=cauchy(0,5,lower=0,label="zq")
z[g]=normal(0,s)
u[zq_name]=uniform(a,9)
[likelihood]
y=normal(a*x+z[g]+u[`zq name`],s)
k=bernoulli_logit(u["zq1"]*(g>1 and k!=0))
END
cat >corpus/calculus <<'END'
a=beta(2,2,periodic=no)
b[3]=multi_normal(0,a*m)
[model]
f(q)=exp(-a*q)+interp(q,v,b)+sum(v*q)
h(q,r)=integral(f,r,q)
[derived]
zq=max(b)/dot(m,b)[2]
[likelihood]
log_density=integral(f,0,x)+integral(h,a,inf,2)
END
cat >corpus/laws <<'END'
a=gamma(2,1,upper=9)
w=-1
[prior]
require=0<a<2 or not w
a^2=student_t(a,0,1,lower=1,upper=a)
[likelihood]
g=mixture(a,poisson(a,upper=5),binomial(3,a))
v=multi_normal([a,1,w],m^a+diagonal(v))
y=weibull(ifelse(k,a,x),m[1,g])
END
cat >corpus/newer <<'END'
a=flat(lower=0)
p[g]=dirichlet(a)
c[3]=power_law(-a,1,inf,ordered=yes)
i=sine(upper=2)
[prior]
log(a)=normal(0,1)
[likelihood]
g=categorical(p)
log(y[2:])=normal(cumulative_sum(x)[:23]*sd(c),1,is_upper_limit=k[2:],jacobian=y)
k=bernoulli(i/4+(1-i/4)/(1+exp(-log_sum_exp(m[1,:]*a)*linspace(0,i,length(k)))))
END
grep -ho '{"[a-z_0-9]*",' "$root"/src/formula/{functions,distributions/*}.c | tr -d '{,' >words
grep -Po 'name = \K"\w+"' "$root"/src/formula/ir/operations.def >>words
G_SLICE=always-malloc ./fuzz_formula -max_len=300 -timeout=20 -dict=words "$@" corpus
