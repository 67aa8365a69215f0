/* An i386 program, with no C library, that opens one missing file. */

void _start(void) {
    long result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(5), "b"("/no/such/file"), "c"(0) : "memory");
    __asm__ volatile("int $0x80" : : "a"(1), "b"(result != -2));
}
