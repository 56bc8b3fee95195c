package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/edged/edged/node/config"
)

// otherMemory is the heap that the daemon may have beyond its two settings.
const otherMemory = 6 << 20

// ballast is never touched and so never resident. It keeps a small heap from
// being collected all the time.
var ballast []byte

// tuneCollector keeps garbage and freed pages within the memory settings.
func tuneCollector(settings config.Config) {
	// A large heap is mostly samples, which cost nothing to scan, so it is cheap to collect early.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
		ballast = make([]byte, 24<<20)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		limitMemory(min(settings.SendMemory, 1<<50) + min(settings.ReceiveMemory, 1<<50) + otherMemory + int64(len(ballast)))
	}
}

// limitMemory sets the runtime's limit now and after each collection. A hub's
// connections alone can outgrow the bound, and the limit then gives way, or the
// collector would never rest.
func limitMemory(bound int64) {
	read := func(name string) int64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	needed := read("/gc/heap/live:bytes") + read("/memory/classes/heap/stacks:bytes") + read("/memory/classes/heap/unused:bytes")
	if needed < bound-bound/16 {
		debug.SetMemoryLimit(bound)
	} else {
		debug.SetMemoryLimit(needed + needed/8)
	}
	runtime.AddCleanup(new([64]byte), limitMemory, bound)
}
