// Package suite runs the tests of the packages that start many nodes, so that they take little time.
package suite

import (
	"flag"
	"fmt"
	"os"
	"path"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/edged/edged/internal/durable"
)

// Long is the flag -long.
var Long = flag.Bool("long", false, "run the tests at full size")

// Slow skips a test that takes seconds of a core, so that a plain "go test ./..." stays quick.
// It runs with -long, or if EDGED_SLOW is set, as it is in CI.
func Slow(t *testing.T) {
	t.Helper()
	if !*Long && os.Getenv("EDGED_SLOW") == "" {
		t.Skip("it is slow, and needs EDGED_SLOW=1")
	}
}

// Sample counts a subtest of a long sweep as slow, unless it has one of these names.
func Sample(t *testing.T, names ...string) {
	t.Helper()
	isThis := func(name string) bool { return path.Base(t.Name()) == strings.ReplaceAll(name, " ", "_") }
	if !slices.ContainsFunc(names, isThis) {
		Slow(t)
	}
}

// Race reports whether the race detector is on.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Run is m.Run with less garbage collection, and with more tests at once, since they often wait.
// Under the race detector, memory and cores are short already, so it changes neither.
func Run(m *testing.M) {
	if !Race() {
		debug.SetGCPercent(400)
		_ = flag.Set("test.parallel", fmt.Sprint(max(8, runtime.GOMAXPROCS(0)))) // -parallel is read later, and wins
	}
	m.Run()
}

// RunInMemory is Run with the temporary files in memory, where a sync costs nothing. They stay
// on the disk if TMPDIR is set or memory is short, and under the race detector, so that CI tries both.
func RunInMemory(m *testing.M) {
	const memory, writable = "/dev/shm", 2
	free, _ := durable.Free(memory)
	if free > 2<<30 && syscall.Access(memory, writable) == nil && os.Getenv("TMPDIR") == "" && !Race() {
		_ = os.Setenv("TMPDIR", memory) // which fails only for a bad name
	}
	Run(m)
}
