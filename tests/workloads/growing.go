// Goroutines whose stacks grow and move while they are in a probed function.
package main

import "sync"

//go:noinline
func descend(depth int) int {
	var padding [64]int
	padding[depth%64] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + padding[depth%64]
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			descend(499)
			group.Done()
		}()
	}
	group.Wait()
}
