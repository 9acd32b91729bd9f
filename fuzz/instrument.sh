#!/bin/sh
# Cargo runs rustc through this for the workspace's own crates. The flags are those of cargo-fuzz,
# with no sanitizer, since the parsers are safe code.
exec "$@" -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares
