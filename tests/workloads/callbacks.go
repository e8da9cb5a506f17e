// C calls Go again and again: on the goroutine's own thread, and then on one that C made.
package main

/*
#include <pthread.h>
#include <time.h>
extern void spin(void);
__attribute__((noinline)) static void c_calls_back(void) {
	for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end;)
		for (int i = 0; i < 1000; i++) spin();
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

//go:noinline
func descend(depth int, then func()) {
	if depth == 0 {
		then()
		return
	}
	descend(depth-1, then)
}

// Moves this goroutine's stack, and has others take over its old place.
func move() {
	descend(10000, func() {})
	ready := make(chan bool)
	for i := 0; i < 100; i++ {
		go descend(i, func() { ready <- true; select {} })
		<-ready
	}
}

//export spin
func spin() {
	if sum == 0 {
		move()
	}
	for i := 0; i < 300; i++ {
		sum += i
	}
}

func main() {
	C.c_both()
}
