// A goroutine that waits for ever in a system call. The runtime's other threads are idle.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

//go:noinline
func readPipe(fd int) {
	var buffer [1]byte
	syscall.Read(fd, buffer[:])
}

func isReading() bool {
	paths, _ := filepath.Glob("/proc/self/task/*/syscall")
	for _, path := range paths {
		// The call `read`, on descriptor 100.
		if line, _ := os.ReadFile(path); strings.HasPrefix(string(line), "0 0x64 ") {
			return true
		}
	}
	return false
}

func main() {
	// Under Yama, this lets a recorder that is not an ancestor read the threads.
	const setPtracer = 0x59616d61
	syscall.RawSyscall(syscall.SYS_PRCTL, setPtracer, ^uintptr(0), 0)
	var ends [2]int
	syscall.Pipe(ends[:])
	syscall.Dup3(ends[0], 100, 0)
	go readPipe(100)
	for !isReading() {
		time.Sleep(time.Millisecond)
	}
	fmt.Printf("pid=%d\n", os.Getpid())
	time.Sleep(time.Hour)
}
