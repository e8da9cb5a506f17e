# A seed with Go 1.20's tables for two functions, one with an inlined call. A real program's are too
# large to fuzz.
    .text
    .globl _start
_start:
    .fill 0x40, 1, 0x90

    .section .gopclntab, "a"
table:
    .long 0xfffffff1, 0x08010000
    .quad 2, 1, _start
    .quad names - table, units - table, files - table, steps - table, index - table
names:
    .asciz "main.f", "main.inlined"
units:
    .long 0
files:
    .asciz "a.go"
steps:
    .byte 0
depths:
    .byte 2, 4, 16, 24, 15, 4, 0
zeros:
    .byte 2, 32, 0
inlined:
    .byte 0, 8, 2, 16, 1, 8, 0
index:
    .long 0, first - index, 0x20, second - index, 0x40, 0
first:
    .long 0, 0, 0, 0, depths - steps, zeros - steps, depths - steps, 3, 0, 1
    .byte 0, 0, 0, 4
    .long 0, 0, inlined - steps, -1, -1, -1, 0
second:
    .long 0x20, 0, 0, 0, depths - steps, zeros - steps, zeros - steps, 0, 0, 1
    .byte 0, 1, 0, 0
calls:
    .long 0, 7, 2, 1

    .section .noptrdata, "aw"
    .quad table, names
    .fill 20, 8, 0
    .quad _start
    .fill 17, 8, 0
    .quad calls
    .fill 7, 8, 0

    .section .note.GNU-stack, ""
