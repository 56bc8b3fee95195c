package config

import (
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/edged/edged/codec"
)

const leastMemory = 16 << 20

// autoMemory is the default of both memory settings on this machine.
var autoMemory = sync.OnceValue(func() int64 {
	// Each is 0 where there is no limit, or none can be read.
	machine, _ := memlimit.FromSystem()
	cgroup, _ := memlimit.FromCgroup()
	return memoryFor(machine, cgroup)
})

// memoryFor gives each direction a quarter of the lowest limit. That leaves half
// for the rest of the daemon, the kernel and the camera's own program.
func memoryFor(limits ...uint64) int64 {
	each := uint64(codec.DefaultBudget)
	for _, limit := range limits {
		if limit > 0 {
			each = min(each, limit/4)
		}
	}
	return max(int64(each>>20<<20), leastMemory)
}

func memory(to *int64) setting {
	s := size(to, leastMemory)
	return setting{get: s.get, set: func(value string) error {
		if value == "auto" {
			*to = autoMemory()
			return nil
		}
		return s.set(value)
	}}
}
