package watch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// hasWriter reports whether any process is known to have file open for writing.
// The kernel then refuses a read lease. Asking takes owning the file, or CAP_LEASE.
func hasWriter(file *os.File) bool {
	fd := file.Fd()
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) // or else closing ends it
	}
	var disk unix.Statfs_t
	if !errors.Is(err, unix.EAGAIN) || unix.Fstatfs(int(fd), &disk) != nil {
		return false
	}
	// Network file systems refuse whenever their server has granted no lease.
	kind := uint32(disk.Type)
	return kind != unix.NFS_SUPER_MAGIC && kind != unix.CIFS_SUPER_MAGIC && kind != unix.SMB2_SUPER_MAGIC
}
