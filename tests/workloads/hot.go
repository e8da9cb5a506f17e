// Spins in inner, which is inlined into a frameless leaf, on a goroutine of its own.
package main

var sink uint64

func inner(x uint64) uint64 {
	return (x*x + 1) % 1000003
}

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 1000; i++ {
		x = inner(x)
	}
	return x
}

//go:noinline
func middle(done chan bool) {
	for i := 0; i < 50000; i++ {
		sink = leaf(sink)
	}
	done <- true
}

func main() {
	done := make(chan bool)
	go middle(done)
	<-done
}
