package config

import "testing"

func TestMemoryFollowsTheLowestLimit(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		machine, cgroup uint64
		want            int64
	}{
		{256 * mib, 0, 64 * mib},
		{241*mib + 5, 0, 60 * mib},
		{8192 * mib, 256 * mib, 64 * mib},
		{512 * mib, 1 << 63, 128 * mib},
		{8192 * mib, 0, 320 * mib},
		{0, 0, 320 * mib},
		{32 * mib, 0, 16 * mib},
	} {
		if got := memoryFor(c.machine, c.cgroup); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
