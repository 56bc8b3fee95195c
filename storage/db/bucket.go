package db

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// A Bucket is an ordered table of records. It exists from its first Put.
// Declare each one once, in a package-level variable.
type Bucket struct{ name string }

const (
	vitalPrefix = "vital/"
	plainPrefix = "plain/"
)

// A class says what backups and repairs do with a bucket. It is not stored.
type class struct {
	kept, derived bool
	distrust      Distrust
	former        Bucket
}

var (
	classesMu sync.RWMutex
	classes   = map[Bucket]class{}
)

func declare(name string, c class) Bucket {
	classesMu.Lock()
	defer classesMu.Unlock()
	classes[Bucket{name}] = c
	return Bucket{name}
}

// Vital declares a bucket that has a second copy and is part of backups. A
// commit that changes one costs one more sync.
func Vital(name string) Bucket { return declare(vitalPrefix+name, class{}) }

// A Distrust is given a record that a later, lost commit may have changed or
// deleted. It returns a value that is safe to keep, or nil, and a sentence for the operator.
type Distrust func(key, value []byte) (safe []byte, advice string)

// Guarded declares a small vital bucket whose records grant something, such as
// trust. A repair passes each record that may be out of date through distrust.
func Guarded(name string, distrust Distrust) Bucket {
	return declare(vitalPrefix+name, class{distrust: distrust})
}

// Kept declares a bucket that is part of backups and has no second copy. After
// a repair or a restore, any of its records may be missing.
func Kept(name string) Bucket { return declare(plainPrefix+name, class{kept: true}) }

// Plain declares a bucket that is empty after a restore. After a repair, any of its records may be missing.
func Plain(name string) Bucket { return declare(plainPrefix+name, class{}) }

// Derived declares a bucket that must agree with others. It is empty after a
// repair or a restore, and its owner then rebuilds it.
func Derived(name string) Bucket { return declare(plainPrefix+name, class{derived: true}) }

func (b Bucket) vital() bool { return strings.HasPrefix(b.name, vitalPrefix) }

func (b Bucket) plain() bool { return strings.HasPrefix(b.name, plainPrefix) }

func (b Bucket) guarded() bool { return b.class().distrust != nil }

func (b Bucket) class() class {
	classesMu.RLock()
	defer classesMu.RUnlock()
	return classes[b]
}

// declared returns all declared buckets, by name.
func declared() []Bucket {
	classesMu.RLock()
	defer classesMu.RUnlock()
	return slices.SortedFunc(maps.Keys(classes), func(a, b Bucket) int { return strings.Compare(a.name, b.name) })
}
