package watch

import "os"

// hasWriter cannot tell on macOS, which has no leases for other programs' files.
func hasWriter(*os.File) (open, known bool) { return false, false }

func stat(fd int, path string) (inode, error) { return plainStat(fd, path) }
