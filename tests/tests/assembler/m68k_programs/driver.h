#include <stdint.h>
#include <stdio.h>

#define TWIN(name) uint64_t name(uint8_t byte, uint32_t word, uint64_t pair, uint16_t half, void *pointer)
typedef TWIN(function);

/* With GCC 12 under qemu, about one twin in a hundred gives another result once it is optimised. */
#define UNOPTIMISED __attribute__((optimize("O0")))

/* The callees. */

__attribute__((noipa)) uint64_t mix(uint16_t half, uint64_t pair, uint8_t byte, uint32_t word) {
    __asm__ volatile("moveq #-1,%%d0; moveq #-1,%%d1; sub.l %%a0,%%a0; sub.l %%a1,%%a1" ::: "d0", "d1", "a0", "a1");
    return (pair << 7 ^ pair >> 33) + half * 0x10001ull + ((uint64_t)byte << 40) + word;
}

__attribute__((noipa)) void *advance(uint8_t byte, void *pointer) {
    return (void *)((uintptr_t)pointer + byte);
}

__attribute__((noipa)) double subtract(double a, uint8_t byte, float b) {
    return a - b - byte;
}

/* The caller. Its loop keeps its own state in callee-saved registers. */

__attribute__((noipa)) int differs(const char *name, function *ours, function *twin) {
    static const uint32_t edges[] = {0, 1, 0xffffffff, 0x80000000, 0, 0x12345678, 0xfffffffe};
    for (unsigned round = 0; round < 49; round++) {
        uint32_t a = edges[round % 7], b = edges[round / 7];
        uint64_t pair = (uint64_t)b << 32 | (a - b);
        uint64_t found = ours(a, b, pair, ~a, (void *)(a ^ b)), wanted = twin(a, b, pair, ~a, (void *)(a ^ b));
        if (found != wanted) {
            printf("%s, round %u: %llx, not %llx\n", name, round, found, wanted);
            return 1;
        }
    }
    return 0;
}
