package config

import (
	"cmp"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/edged/edged/codec"
)

// MinMemory is the least of either memory setting.
const MinMemory = 16 << 20

// memoryLimits are the machine's and the cgroup's. Each is 0 where there is no limit, or none can be read.
var memoryLimits = sync.OnceValues(func() (machine, cgroup uint64) {
	machine, _ = memlimit.FromSystem()
	cgroup, _ = memlimit.FromCgroup()
	return machine, cgroup
})

// autoMemory is the default of both memory settings on this machine.
func autoMemory() int64 { return memoryFor(memoryLimits()) }

// MachineMemory returns the memory that this process can have, or 0 if that is not known.
func MachineMemory() int64 {
	machine, cgroup := memoryLimits()
	return int64(min(cmp.Or(machine, cgroup), cmp.Or(cgroup, machine), 1<<60))
}

// memoryFor gives each direction a quarter of the lowest limit. That leaves half
// for the rest of the daemon, the kernel and the camera's own program.
func memoryFor(limits ...uint64) int64 {
	each := uint64(codec.DefaultBudget)
	for _, limit := range limits {
		if limit > 0 {
			each = min(each, limit/4)
		}
	}
	return max(int64(each>>20<<20), MinMemory)
}

func memory(to *int64) setting {
	s := size(to, MinMemory)
	return setting{get: s.get, set: func(value string) error {
		if value == "auto" {
			*to = autoMemory()
			return nil
		}
		return s.set(value)
	}}
}
