// Command compare measures edged beside JPEG XL, rsync and HTTPS, and prints the tables
// of docs/performance.md. Run it from the repository's root, on an idle Linux
// machine with cjxl, djxl, rsync, strace, gcc and qemu-user:
//
//	go run ./tools/compare CORPUS [TABLE...]
package main

import (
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
		{"sequences", (*bench).sequences}, {"wakes", (*bench).wakes}, {"history", (*bench).history},
		{"sizes", (*bench).sizes}, {"speed", (*bench).speed}, {"scaling", (*bench).scaling},
		{"links", (*bench).links}, {"memory", (*bench).memory}, {"bands", (*bench).bands}, {"backlog", (*bench).backlog},
		{"instructions", (*bench).instructions}, {"month", (*bench).month},
	}
	if len(os.Args) < 2 {
		log.Fatal("usage: compare CORPUS [sequences] [wakes] [history] [sizes] [speed] [scaling] [links] [memory] [bands] [backlog] [instructions] [month]")
	}
	b := &bench{corpus: must(filepath.Abs(os.Args[1])), work: must(os.MkdirTemp("", "compare"))}
	defer os.RemoveAll(b.work)
	defer b.cleanUp()
	run("go", "build", "-o", b.work, "./cmd/edged", "./cmd/edgectl")
	for _, tool := range []string{"cjxl", "rsync"} {
		version, _, _ := strings.Cut(string(must(exec.Command(tool, "--version").CombinedOutput())), "\n")
		fmt.Println(version)
	}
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

func (b *bench) folder() string { return must(os.MkdirTemp(b.work, "")) }

func header(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func row(format string, args ...any) { fmt.Printf("| "+format+" |\n", args...) }

// median runs measure an odd number of times.
func median(times int, measure func() time.Duration) time.Duration {
	all := make([]time.Duration, times)
	for i := range all {
		all[i] = measure()
	}
	return middle(all)
}

func middle(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all))[len(all)/2] }

func elapsed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}
