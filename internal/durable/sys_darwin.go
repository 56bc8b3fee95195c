package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func renameExclusive(from, to string) error {
	return unix.RenamexNp(from, to, unix.RENAME_EXCL)
}

func punchHole(f *os.File, offset, length int64) error {
	// A hole must be whole blocks.
	const block = 4096
	start, end := (offset+block-1)/block*block, (offset+length)/block*block
	if start >= end {
		return nil
	}
	// fstore_t begins as fpunchhole_t does, for which x/sys has no call.
	return unix.FcntlFstore(f.Fd(), unix.F_PUNCHHOLE, &unix.Fstore_t{Offset: start, Length: end - start})
}

// APFS copies on write, so blocks that are set aside would promise nothing.
func allocate(*os.File, int64, bool) error { return errors.ErrUnsupported }

// ReadAtRandom does nothing on macOS.
func ReadAtRandom(*os.File) {}
