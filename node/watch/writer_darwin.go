package watch

import "os"

// hasWriter cannot tell on macOS, which has no leases for other programs' files.
func hasWriter(*os.File) bool { return false }
