#!/bin/sh
# Fills fuzz/corpus with small captures. It needs `cargo xtask prepare`, and skips absent producers.
set -uf
cd "$(dirname "$0")" || exit
built=$(realpath "${CARGO_TARGET_DIR:-../target}")
fixtures=$built/fixtures
(set +f; for target in fuzz_targets/*.rs; do mkdir -p "corpus/$(basename "$target" .rs)"; done)
cd corpus || exit

seed=0
for options in '-e cpu-clock -g' '-e cpu-clock -z' '-e cpu-clock --call-graph dwarf,256' \
    '-s -e page-faults,cpu-clock' '-e {cpu-clock,page-faults}:S' '-g -e syscalls:sys_*_futex' \
    '-e raw_syscalls:*'; do
    seed=$((seed + 1))
    # Each holds several words.
    # shellcheck disable=SC2086
    {
        perf record -qN --no-bpf-event $options -o perf_file/$seed "$fixtures/futex/waits"
        perf record -qN --no-bpf-event $options -o - "$fixtures/futex/waits" >perf_pipe/$seed
    }
done
perf stat record -I 50 -e task-clock,cycles -o perf_file/stat "$fixtures/futex/waits"

"$fixtures/syscap/reference" scene syscap/scene
"$fixtures/syscap/reference" write syscap/allocations 20

seed=0
for fields in +pid +srcline comm,tid,period,event,ip,sym ip,sym; do
    for capture in 1 2 3; do
        seed=$((seed + 1))
        perf script -F $fields -i perf_file/$capture | head -n 40 >perf_script/$seed
    done
done
valgrind -q --tool=callgrind --toggle-collect=even --callgrind-out-file=callgrind/valgrind "$fixtures/foreign/threads" 1
printf 'cmd: a\nevents: Ir Dr\nfl=a.c\nfn=f\n1 5 .\nsummary: 5 0\n' >callgrind/cachegrind
node --cpu-prof --cpu-prof-dir=cpuprofile --heap-prof --heap-prof-dir=heapprofile -e 0
cp ../../tests/fixtures/foreign/py-spy.speedscope.json speedscope/
printf '{"shared":{"frames":[{"name":"f"}]},"profiles":[{"type":"evented","unit":"seconds","events":[{"type":"O","at":1,"frame":0},{"type":"C","at":2,"frame":0}]}]}' >speedscope/events
samply import --save-only -o firefox/samply.json perf_file/1

printf 'main;work;leaf 3\nmain;idle 1\n' >folded/stacks
printf 'time_us,thread,event,kind,object\n1,a,wait,mutex,"q"\n2.5,a,wake,mutex,q\n' >wait_log/commas
printf 'Title\r\nThread;Time (ns);Event\r\nb;9;WAKE\r\nb;3;wait\r\n' >wait_log/semicolons
printf 'v 10400 3\nX ./a\ns 4 /a.x\ns 4 main\ni 10 1 2 1 5\nt 1 0\na 20 1\n+ 0\nc a\n- 0\n\n# strings: 2\n# ips: 1\n' >heaptrack/one
maps='00400000-00500000 r-xp 00000000 08:01 7 /bin/a'
printf 'heap profile: 1: 8 [2: 16] @ heap_v2/512\n1: 8 [2: 16] @ 0x400010 0x400020\n\nMAPPED_LIBRARIES:\n%s\n' "$maps" >legacy_heap/gperftools
printf 'heap_v2/512\n  t*: 1: 8 [0: 0]\n@ 0x400010\n  t*: 1: 8 [0: 0]\n  t0: 1: 8 [0: 0]\n\nMAPPED_LIBRARIES:\n%s\n' "$maps" >legacy_heap/jemalloc
printf -- '--- contention:\ncycles/second = 1000\nsampling period = 2\n10 1 @ 0x400010\n--- Memory map: ---\n%s\n' "$maps" >legacy_contention/one
printf 'goroutine profile: total 3\n3 @ 0x11\n#\t0x10\tmain.idle+0x1\t/m.go:9\n' >legacy_named/go
printf -- '--- heapz 1 ---\nformat = java\nresolution = bytes\n64 2 @ 0x3\n0x3 f (F.java:1)\n' >legacy_named/java
printf -- '--- Thread 7f (name: a/1) stack: ---\n  PC: 0x400010: f\n' >legacy_named/threadz
printf -- '--- symbol\n0x400010 f--g\n---\n--- heap\n' | cat - legacy_heap/jemalloc >legacy_named/symbolized
printf '0000000000001000 T _text\n0000000000002000 t work\n0000000000008000 t init\t[fuzz]\n' >kallsyms/symbols
printf '1000 20 LazyCompile:*f a.js:1\n0x2000 0x8 _Z1fv\n' >jit_map/names
(cd jitdump && "$fixtures/runtimes/reuse")

"$built/debug/pprof-write" --format legacy -o legacy_cpu/scene syscap/scene
"$built/debug/pprof-write" --format callgrind -o callgrind/ours syscap/scene
for capture in syscap/scene syscap/allocations perf_file/6 heaptrack/one; do
    "$built/debug/pprof-write" --format pprof -o - $capture | gunzip >"pprof/$(basename $capture)"
done
gzip <folded/stacks >compressed/gzip
zstd <syscap/scene >compressed/zstd
for target in grouping export; do
    for capture in folded/stacks wait_log/commas heaptrack/one legacy_named/go pprof/scene pprof/one; do
        cp $capture "$target/$(echo $capture | tr / -)"
    done
done
for binary in symbols/pie symbols/mini symbols/zlib symbols/clang symbols/i386 symbols/debug-frame \
    symbols/scopes-cc.so symbols/library-powerpc.so symbols/library-riscv64.so naming/leaf-aarch64.so; do
    for target in elf dwarf unwind; do cp "$fixtures/$binary" $target/; done
done
printf _ZNSt6vectorIS_IiSaIiEESaIS1_EE12emplace_backIJRS1_EEEvDpOT_ >demangle/cpp
printf _RINvC1c1fThhETB7_B7_EE >demangle/rust
printf %s 'a::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef' >demangle/half
