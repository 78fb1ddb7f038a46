// Goroutines that contend, which the kernel never sees, on a mostly idle scheduler. See contend.h.
package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

func main() {
	var table sync.Mutex

	for i := 0; i < 4; i++ {
		go func() {
			for {
				table.Lock()
				time.Sleep(5 * time.Millisecond)
				table.Unlock()
			}
		}()
	}
	fmt.Println("ready")
	io.ReadAll(os.Stdin)
}
