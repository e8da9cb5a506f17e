// Spins in C, called from Go.
package main

/*
__attribute__((noinline)) void c_leaf(void) { for (volatile int i = 0; i < 1000000; i++) {} }
__attribute__((noinline)) void c_outer(void) { c_leaf(); __asm__ volatile(""); }
*/
import "C"

//go:noinline
func middle() {
	for i := 0; i < 1000; i++ {
		C.c_outer()
	}
}

func main() {
	middle()
}
