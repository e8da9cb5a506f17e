// Spins in Go that C calls: on the goroutine's own thread, and then on one that C made.
package main

/*
#include <pthread.h>
extern void spin(void);
__attribute__((noinline)) static void c_calls_back(void) {
	for (int i = 0; i < 200; i++) spin();
}
static void *c_thread(void *unused) {
	c_calls_back();
	return unused;
}
static void c_both(void) {
	pthread_t thread;
	c_calls_back();
	pthread_create(&thread, 0, c_thread, 0);
	pthread_join(thread, 0);
}
*/
import "C"

var sum int

//export spin
func spin() {
	for i := 0; i < 2000000; i++ {
		sum += i
	}
}

func main() {
	C.c_both()
}
