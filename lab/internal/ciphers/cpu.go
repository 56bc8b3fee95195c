package ciphers

import (
	"syscall"
	"time"
)

// CPUTime returns the processor time that this process has used. Unlike the clock, it leaves out other programs.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
