// Command compare measures edged beside JPEG XL, rsync and HTTPS, and prints the tables
// of docs/performance.md. Run it from the repository's root, on an idle Linux
// machine with libjxl and its headers, rsync, strace, gcc and qemu-user:
//
//	go run ./tools/compare CORPUS [TABLE...]
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/internal/fleettest"
)

// A bench is one run's folders.
type bench struct {
	corpus, work string
	cleanups     []func()
}

func main() {
	fleettest.Main()
	tables := []struct {
		name string
		run  func(*bench)
	}{
		{"month", (*bench).month}, {"connections", (*bench).connections}, {"previews", (*bench).previews},
		{"sequences", (*bench).sequences}, {"sizes", (*bench).sizes}, {"lossy", (*bench).lossy}, {"large", (*bench).large},
		{"instructions", (*bench).instructions}, {"history", (*bench).history},
		{"speed", (*bench).speed}, {"scaling", (*bench).scaling}, {"links", (*bench).links},
		{"memory", (*bench).memory}, {"backlog", (*bench).backlog},
	}
	var names []string
	for _, table := range tables {
		names = append(names, table.name)
	}
	if len(os.Args) < 2 || slices.ContainsFunc(os.Args[2:], func(name string) bool { return !slices.Contains(names, name) }) {
		log.Fatalf("usage: compare CORPUS [TABLE...], where the tables are: %s", strings.Join(names, " "))
	}
	b := &bench{corpus: must(filepath.Abs(os.Args[1])), work: must(os.MkdirTemp("", "compare"))}
	defer os.RemoveAll(b.work)
	defer b.cleanUp()
	build(b.work, nil, "./cmd/edged", "./cmd/edgectl")
	version, _ := run("rsync", "--version")
	fmt.Printf("%s\n", bytes.SplitN(version, []byte("\n"), 2)[0])
	for _, table := range tables {
		if len(os.Args) == 2 || slices.Contains(os.Args[2:], table.name) {
			table.run(b)
			b.cleanUp()
		}
	}
}

func (b *bench) cleanUp() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
	b.cleanups = nil
}

// check panics, so that the deferred calls stop the daemons.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// run returns a program's output and the processor time that it took.
func run(program string, args ...string) (out []byte, cpu time.Duration) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		panic(fmt.Sprintf("%v: %v: %s", cmd, err, &stderr))
	}
	return out, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// build compiles programs into a folder as packaging/build does, with these further variables in the environment.
func build(dir string, env []string, packages ...string) {
	run("env", slices.Concat(env, []string{"CGO_ENABLED=0", "go", "build", "-tags", "grpcnotrace", "-o", dir}, packages)...)
}

func (b *bench) folder() string { return must(os.MkdirTemp(b.work, "")) }

func header(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func row(format string, args ...any) { fmt.Printf("| "+format+" |\n", args...) }

func fastest(rounds int, measure func() time.Duration) time.Duration {
	best := measure()
	for range rounds - 1 {
		best = min(best, measure())
	}
	return best
}

func median(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all))[len(all)/2] }

func elapsed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}
