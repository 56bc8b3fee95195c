// Package version tells which build of the programs is running.
package version

import "runtime/debug"

// release is set by the linker in packaging/build.
var release string

// String returns the release's version, or else the one that the go command recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
