// Grows, and so moves, its stack in a function that a config names.
package main

import "os"

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

func main() {
	os.Exit(descend(100000) - 100000)
}
