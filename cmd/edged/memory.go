package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"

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
	boundMemory(settings)
}

// memoryBound is 0 until it is first set.
var memoryBound atomic.Int64

func boundMemory(settings config.Config) {
	bound := min(settings.SendMemory, 1<<50) + min(settings.ReceiveMemory, 1<<50) + otherMemory + int64(len(ballast))
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	if before := memoryBound.Swap(bound); before == 0 {
		limitMemory(&memoryBound)
	} else if before != bound {
		debug.SetMemoryLimit(bound)
	}
}

// limitMemory sets the runtime's limit now and after each collection. A hub's
// connections alone can outgrow the bound, and the limit then gives way, or the
// collector would never rest.
func limitMemory(setting *atomic.Int64) {
	bound := setting.Load()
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
	runtime.AddCleanup(new([64]byte), limitMemory, setting)
}
