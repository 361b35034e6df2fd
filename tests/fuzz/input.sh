#!/usr/bin/env bash
# Fuzzes the config, table and matrix readers under AddressSanitizer and UBSan. Needs clang.
# With no arguments it makes a short seeded run. Arguments go to libFuzzer instead: -max_total_time=600, say.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$root/build/fuzz-input/corpus"
cd "$root/build/fuzz-input"

read -ra libraries <<<"$(pkg-config --cflags --libs glib-2.0 gsl jansson)"
clang -g -O1 -D_GNU_SOURCE -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=undefined -I"$root/src" \
    "$root"/tests/fuzz/fuzz_input.c "$root"/src/{config,table}/*.c "$root"/src/base/{fingerprint,log,nearest,pack,team}.c \
    "$root"/src/numeric/{dense,product}.c "${libraries[@]}" -o fuzz_input

if (($# == 0)); then
    rm -f corpus/*
    set -- -seed=1 -runs=10000 -verbosity=0 -print_funcs=0
fi
printf '[run]\nseed = 1 ; a\n[stop]\nmax_time = 1h30m\n[sampler]\nadapt = no\n[plugin a]\nf = "b #"\n' >corpus/settings
printf '[data]\nv = [1, 2]\nm = [[1],\n  [2]]\nt = d.csv\nc = t.x\n[params]\nb[2] = flat()\n' >corpus/data
printf 'Title,,\nx,"y (m)",c\n[s],[m],\n1.5,"2,5","a ""b"""\r\nNA,1D+03,TRUE # c\nTotal,1,\n' >corpus/commas
printf '\xef\xbb\xbfx;y\n1,5;1.234\n9007199254740993;\n9007199254740992;-nan\n' >corpus/semicolons
printf '# x "y z"\n2 0.5\n0.5\t1.0-100\n' >corpus/blanks
printf '\\k = 1\n|  x|y |\n|int|c |\n|m  |  |\n|-9 |n |\n  1  a\n -9  #\n' >corpus/ipac
printf '{"n": 2, "v": ["a", "b"], "m": [[1, true], [2, 3]]}' >corpus/json
G_SLICE=always-malloc ./fuzz_input -max_len=400 -timeout=10 "$@" corpus
