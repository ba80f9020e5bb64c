// As much of a C library as the drivers need, for Linux on LoongArch and RISC-V.

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __loongarch__
#define SYSTEM_CALL "syscall 0"
#else
#define SYSTEM_CALL "ecall"
#endif
enum { WRITE = 64, EXIT = 93 };

static long system_call(long number, long first, const void *second, long third) {
    register long a0 __asm__("a0") = first, a2 __asm__("a2") = third, a7 __asm__("a7") = number;
    register const void *a1 __asm__("a1") = second;
    __asm__ volatile(SYSTEM_CALL : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    return a0;
}

static char buffer[4096];
static size_t buffered;

#define stdout 0
static __attribute__((noinline)) void fflush(void *unused) {
    for (size_t at = 0; at < buffered;) at += system_call(WRITE, 1, buffer + at, buffered - at);
    buffered = 0;
}

static void putchar(int character) {
    if (buffered == sizeof buffer) fflush(stdout);
    buffer[buffered++] = character;
}

// It knows only %s.
static void printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') putchar(*format);
        else if (*++format == 's')
            for (const char *text = va_arg(arguments, const char *); *text; text++) putchar(*text);
    }
    va_end(arguments);
}

void *memset(void *to, int byte, size_t size) {
    while (size--) ((volatile char *)to)[size] = byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}

static void alarm(int seconds) {}

int main(void);

void _start(void) {
    int status = main();
    fflush(stdout);
    system_call(EXIT, status, 0, 0);
}
