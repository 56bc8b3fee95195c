package allowance

import "golang.org/x/sys/unix"

// SystemSynchronized reports whether a time server keeps the system's clock right.
func SystemSynchronized() bool {
	state, err := unix.Adjtimex(new(unix.Timex)) // without modes, it only reads
	return err == nil && state != unix.TIME_ERROR
}
