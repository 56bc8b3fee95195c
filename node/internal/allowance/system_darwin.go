package allowance

// SystemSynchronized reports false, since macOS tells that only through cgo.
func SystemSynchronized() bool { return false }
