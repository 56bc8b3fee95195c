package watch

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// hasWriter reports whether any process has file open for writing, if that can be known.
// The kernel then refuses a read lease. Asking takes owning the file, or CAP_LEASE.
func hasWriter(file *os.File) (open, known bool) {
	fd := file.Fd()
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) // or else closing ends it
	}
	var disk unix.Statfs_t
	if err != nil && !errors.Is(err, unix.EAGAIN) || unix.Fstatfs(int(fd), &disk) != nil {
		return false, false
	}
	switch uint32(disk.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC: // which refuse whenever their server has granted no lease
		return false, false
	case unix.FUSE_SUPER_MAGIC: // whose files may have writers on other machines
		return err != nil, err != nil
	}
	return err != nil, true
}

// stat is plainStat with times of 64 bits on every processor.
func stat(fd int, path string) (inode, error) {
	var st unix.Statx_t
	err := unix.Statx(fd, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &st)
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // Linux before 4.11, or an old container's filter
		return plainStat(fd, path)
	}
	modified, changed := time.Unix(st.Mtime.Sec, int64(st.Mtime.Nsec)), time.Unix(st.Ctime.Sec, int64(st.Ctime.Nsec))
	return inode{stamp{int64(st.Size), modified.UnixNano(), changed.UnixNano()}, st.Ino, uint32(st.Mode) & unix.S_IFMT, modified, st.Nlink == 0}, err
}
