// The two ends of a C++ exception. ABI is defined first.

extern "C" {
extern void (*attempt)(void);
extern int caught;

void throw_exception(int number) { throw number; }

// It has nothing to keep across a call, so it leaves the callee-saved registers as the unwinder restores them.
ABI void catch_exception(void) {
    try {
        attempt();
    } catch (int number) {
        caught = number;
    }
}
}
