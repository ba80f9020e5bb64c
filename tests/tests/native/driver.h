// What every generated driver starts with. It defines ABI, STACK_ALIGN, LINKAGE_BYTES, POOL_CELLS and KEPT first.

#ifdef FREESTANDING
#include "freestanding.h"
#else
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>
#endif

typedef uintptr_t Word;
#ifdef __SIZEOF_INT128__
typedef unsigned __int128 Pair;
#else
typedef uint64_t Pair;
#endif
typedef float Single;
typedef double Double;
typedef uint32_t Vector __attribute__((vector_size(16)));

typedef union {
    uint64_t halves[2];
    uint8_t bytes[16];
    Word Word;
    Pair Pair;
    Single Single;
    Double Double;
    Vector Vector;
} __attribute__((aligned(16))) Cell;

static const struct { const char *name; size_t bits; } kept[] = { KEPT };
enum { KEPT_COUNT = sizeof kept / sizeof *kept };

// A guard stores the callee-saved registers, then the stack pointer and the return address.
Cell callers[KEPT_COUNT + 2], before[KEPT_COUNT], after[KEPT_COUNT + 1];
Cell junk = {{0xdeadbeefdeadbeef, 0xdeadbeefdeadbeef}};
static Cell trace[1 << 14];
static const Cell *pool;
static const char *running;
static uint32_t hash;

ABI void scramble(void), catch_exception(void), guard_catch_exception(void);
void throw_exception(int number);

// catch_exception calls attempt, which calls subject, whose callee throws if it has this number.
void (*attempt)(void), *subject;
static int calls, fatal_call;
int caught;

#ifdef FREESTANDING
void record_registers(uint64_t *registers);

ABI void catch_exception(void) {
    attempt();
    caught = fatal_call;
}

static void print_bytes(const void *bytes, size_t size) {
    putchar(' ');
    for (const uint8_t *byte = bytes; size--; byte++) putchar("0123456789abcdef"[*byte >> 4]), putchar("0123456789abcdef"[*byte & 15]);
}

// Leaves the unwinding to snapshot.rs.
static void __attribute__((noinline)) unwind(void) {
    static uint64_t registers[64];
    record_registers(registers);
    // This function's own saves and return address lie above the stack pointer that was recorded.
    const char *bottom = (const char *)registers[STACK_POINTER];
    void *outermost[] = {subject, attempt, catch_exception};
    printf("snapshot %s", running);
    print_bytes(outermost, sizeof outermost);
    print_bytes(before, sizeof before);
    print_bytes(registers, sizeof registers);
    print_bytes(bottom, (const char *)callers[KEPT_COUNT].Word - bottom);
    putchar('\n');
}
#else
static struct { uintptr_t functions[8]; size_t count; } backtrace;

// Bit 0 of an address only tells Thumb from A32.
static int is_start_of(uintptr_t start, void *function) { return (start ^ (uintptr_t)function) <= 1; }

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *unused) {
    uintptr_t start = backtrace.functions[backtrace.count++] = _Unwind_GetRegionStart(context);
#ifdef __s390x__
    // A function that catches saves every general register itself, so a loss shows only here.
    for (int at = 0; at < 6 && is_start_of(start, attempt); at++)
        if (_Unwind_GetGR(context, 7 + at) != before[at].Word) printf("%s: unwinding lost %s\n", running, kept[at].name);
#endif
    return is_start_of(start, catch_exception) || backtrace.count == 8 ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void __attribute__((noinline)) check_backtrace(void) {
    backtrace.count = 0;
    _Unwind_Backtrace(note_frame, 0);
    // Above this function are finish_call and the callee.
    void *outermost[] = {subject, attempt, catch_exception};
    for (size_t at = 0; at < 3; at++)
        if (backtrace.count != 6 || !is_start_of(backtrace.functions[3 + at], outermost[at]))
            printf("%s: wrong backtrace\n", running);
}

#define unwind() (check_backtrace(), throw_exception(calls))
#endif

static void __attribute__((noinline)) mix(const void *value, size_t size) {
    for (size_t at = 0; at < sizeof(Cell); at++) {
        hash = (hash ^ (at < size ? ((const uint8_t *)value)[at] : 0)) * 16777619;
        hash = hash << 5 | hash >> 27;
    }
}
#define MIX(value) ({ __auto_type copy = (value); mix(&copy, sizeof copy); })

#ifdef __s390x__
#define CALLERS_STACK_POINTER ((char *)__builtin_dwarf_cfa() - 160)
#else
#define CALLERS_STACK_POINTER __builtin_dwarf_cfa()
#endif

// Ends a callee, which owns its arguments on the stack and Win64's home space too.
static ABI const Cell *__attribute__((noinline)) finish_call(void *arguments, size_t size) {
    if ((uintptr_t)arguments % STACK_ALIGN) printf("%s: misaligned stack\n", running);
    if (size > LINKAGE_BYTES) memset((char *)arguments + LINKAGE_BYTES, 0xa5, size - LINKAGE_BYTES);
    scramble();
    if (++calls == fatal_call) unwind();
    return &pool[hash % POOL_CELLS];
}

static void __attribute__((noinline)) start(const char *name, const Cell *cells) {
    alarm(20);
    running = name, pool = cells, hash = 0, calls = fatal_call = caught = 0;
    memset(trace, 0, sizeof trace);
    for (size_t at = 0; at < KEPT_COUNT; at++)
        before[at] = (Cell){{0x9e3779b97f4a7c15 * (at + 1), 0xc2b2ae3d27d4eb4f * (at + 1)}};
}

static void check_registers(const char *verb) {
    for (size_t at = 0; at < KEPT_COUNT; at++) {
        int changed = 0;
        for (size_t bit = 0; bit < kept[at].bits; bit++)
            changed |= (before[at].bytes[bit / 8] ^ after[at].bytes[bit / 8]) >> bit % 8 & 1;
        if (changed) printf("%s: %s %s\n", running, verb, kept[at].name);
    }
    if (after[KEPT_COUNT].Word != callers[KEPT_COUNT].Word) printf("%s: %s the stack pointer\n", running, verb);
}

// Runs the function again, and has its nth call throw.
static void __attribute__((noinline)) throw_through(void *function, void (*caller)(void), int nth) {
    start(running, pool);
    subject = function, attempt = caller, fatal_call = nth;
    guard_catch_exception();
    if (caught != nth) printf("%s: no exception\n", running);
    check_registers("unwinding lost");
}

static void __attribute__((noinline)) check_return(size_t trace_cells, uint32_t expected) {
    for (size_t at = 0; at < trace_cells; at++) MIX(trace[at]);
    if (hash != expected) printf("%s: wrong result\n", running);
    check_registers("destroyed");
}

static void __attribute__((noinline)) finish(void) {
    printf("%s ran\n", running);
    fflush(stdout);
}
