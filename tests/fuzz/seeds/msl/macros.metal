#pragma once
#define CAT(a, ...) a##__VA_ARGS__
#define STRING(x) #x
#define CALL(f, ...) f(0 __VA_OPT__(, ) __VA_ARGS__, ##__VA_ARGS__)
#define SELF SELF + \
    __LINE__
#pragma push_macro("SELF")
#if defined(CAT) && (0x10u >> 2) % 3 == '\1' ? __has_include(<metal_math>) : 1 / 0
#line 7 "<body>"
#pragma METAL fp math_mode(safe)
[[host_name(STRING(k))]] kernel void CAT(k, 1)(device int *y) {
#pragma unroll 4
    do { asm volatile(R"x(nop)x" ::: "memory"); CALL(g, SELF); } while (0); /* é */
}
#elif 1
#error no
#endif
