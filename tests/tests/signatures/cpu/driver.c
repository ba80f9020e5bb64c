// Trades the block with the test, whenever compiled code reaches the trap.

long system_call(long descriptor, char *buffer, long bytes, long number);

void trade(void) {
    char *block = (char *)BLOCK;
    for (long done = 0, step; done < BLOCK_BYTES; done += step)
        if ((step = system_call(1, block + done, BLOCK_BYTES - done, WRITE)) <= 0)
            system_call(1, 0, 0, EXIT);
    for (long done = 0, step; done < BLOCK_BYTES; done += step)
        if ((step = system_call(0, block + done, BLOCK_BYTES - done, READ)) <= 0)
            system_call(0, 0, 0, EXIT);
}

// GCC may call this to copy a struct.
void *memcpy(void *to, const void *from, __SIZE_TYPE__ bytes) {
    while (bytes--)
        ((volatile char *)to)[bytes] = ((const char *)from)[bytes];
    return to;
}
