// Package version tells which build of the programs is running.
package version

import "runtime/debug"

// release is set by the linker in packaging/build.
var release string

// String returns the release's version, or else the one that the go command recorded.
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || release != "" {
		return release
	}
	for _, dep := range info.Deps { // in a program that embeds a node
		if dep.Path == "github.com/edged/edged" {
			return dep.Version
		}
	}
	return info.Main.Version
}
