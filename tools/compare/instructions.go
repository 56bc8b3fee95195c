package main

import (
	"cmp"
	"debug/elf"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/edged/edged/sim/wire"
)

// A board is an emulated processor, on which instructions are counted.
type board struct {
	b        *bench
	name     string
	emulator []string
	programs string // a folder
}

func (b *bench) boards() (boards []*board) {
	plugin := filepath.Join(b.work, "count.so")
	run("gcc", "-O2", "-shared", "-fPIC", "-o", plugin, "tools/compare/c/count.c")
	for _, core := range []struct{ name, arch, emulator, cpu string }{
		{"ARMv6", "arm", "qemu-arm", "arm1176"},          // a Pi Zero's
		{"arm64", "arm64", "qemu-aarch64", "cortex-a53"}, // a Pi Zero 2's
	} {
		e := &board{b, core.name, []string{core.emulator, "-cpu", core.cpu, "-plugin", plugin}, b.folder()}
		build(e.programs, []string{"GOARM=6", "GOARCH=" + core.arch}, "./cmd/edged", "./tools/compare/encode")
		boards = append(boards, e)
	}
	return boards
}

// A profile is how many instructions each function has executed.
type profile map[string]int64

// count gives use a command that runs a program on the board, and returns what
// the program has done by the time that use returns.
func (e *board) count(name string, use func(command []string)) profile {
	program, counts := filepath.Join(e.programs, name), filepath.Join(e.b.folder(), "counts")
	// The emulator's Cortex-A53 has instructions for cryptography, and a Pi's has not.
	const plain = "GODEBUG=cpu.aes=off,cpu.pmull=off,cpu.sha1=off,cpu.sha2=off"
	use(slices.Concat([]string{"env", "GOMAXPROCS=1", plain, "COUNT_FILE=" + counts}, e.emulator, []string{program}))

	file := must(elf.Open(program))
	defer file.Close()
	symbols := must(file.Symbols())
	slices.SortFunc(symbols, func(a, b elf.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	p := profile{}
	for line := range strings.Lines(string(must(os.ReadFile(counts)))) {
		var address uint64
		var length, times int64
		must(fmt.Sscanf(line, "%x %d %d", &address, &length, &times))
		after, _ := slices.BinarySearchFunc(symbols, address+1, func(s elf.Symbol, at uint64) int { return cmp.Compare(s.Value, at) })
		p[symbols[after-1].Name] += length * times
	}
	return p
}

func (p profile) total() (n int64) {
	for _, count := range p {
		n += count
	}
	return n
}

// busiest names the functions that have done the most.
func (p profile) busiest() string {
	names := slices.SortedFunc(maps.Keys(p), func(a, b string) int { return cmp.Compare(p[b], p[a]) })[:6]
	for i, name := range names {
		names[i] = fmt.Sprintf("%s %d%%", filepath.Base(name), 100*p[name]/p.total())
	}
	return strings.Join(names, ", ")
}

// instructions counts what a sender does on each board.
func (b *bench) instructions() {
	boards := b.boards()
	header("Work", "core", "billions of instructions", "bytes on the wire", "most instructions in")
	for _, source := range []string{"meter-water-lit", "trap-peru-a"} {
		for _, coding := range []string{"--coding=true", "--coding=false"} {
			for _, e := range boards {
				p, cost := e.wake(files(b.sequence(source))[:5], coding)
				row("a wake with picture 5 of %s, %s | %s | %.3f | %d | %s", source, coding, e.name, float64(p.total())/1e9, cost, p.busiest())
				b.cleanUp()
			}
		}
	}

	trap, reference := files(b.sequence("trap-peru-a")), filepath.Join(b.folder(), "reference")
	run("go", append([]string{"run", "./tools/compare/encode", "-to", reference}, trap[:4]...)...)
	for _, e := range boards {
		encode := func(pictures ...string) profile {
			return e.count("encode", func(command []string) {
				run(command[0], slices.Concat(command[1:], []string{"-from", reference}, pictures)...)
			})
		}
		p := encode(trap[4])
		for name, count := range encode() { // which only starts and reads the reference
			p[name] -= count
		}
		row("only coding picture 5 of trap-peru-a | %s | %.3f | | %s", e.name, float64(p.total())/1e9, p.busiest())
	}
}

// wake counts a daemon that starts, sends the last of a camera's pictures and stops. It also returns the bytes of that.
func (e *board) wake(pictures []string, peerFlag string) (p profile, cost int64) {
	camera, _, l := e.b.pair(&wire.Options{}, peerFlag)
	for _, path := range pictures[:len(pictures)-1] {
		camera.send(path)
	}
	camera.stop()
	before := l.total()
	p = e.count("edged", func(command []string) {
		camera.startBy(command...)
		camera.send(pictures[len(pictures)-1])
		time.Sleep(time.Second) // for whatever follows the receipt
		camera.stop()
	})
	return p, l.total() - before
}
