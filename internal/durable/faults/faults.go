// Package faults makes a durable.FS fail, for tests: at a chosen change, at each
// in turn, or by a power cut.
package faults

import (
	"fmt"
	"io/fs"
	"sync"
	"syscall"
	"testing"

	"github.com/edged/edged/internal/durable"
)

// New returns a file system that asks fault before each change, from any
// goroutine. An error from it is returned in place of the change, but a failed
// Write stores half of its bytes. A Commit is asked about as a Write before it
// is made, and as a Sync after.
func New(fault func(op durable.Op, path string) error) *durable.FS {
	return &durable.FS{Intercept: func(c *durable.Change, apply func() error) error {
		if c.Op != durable.Commit {
			if err := fault(c.Op, c.Path); err != nil {
				return fail(c, apply, err)
			}
			return apply()
		}
		err := fault(durable.Write, c.Path)
		if err == nil {
			if err := apply(); err != nil {
				return err
			}
			err = fault(durable.Sync, c.Path)
		}
		if err != nil {
			return fail(c, apply, err)
		}
		return nil
	}}
}

// fail returns err for a change, after making half of a Write.
func fail(c *durable.Change, apply func() error, err error) error {
	if c.Op == durable.Write {
		c.Data = c.Data[:len(c.Data)/2]
		_ = apply()
	}
	return &fs.PathError{Op: string(c.Op), Path: c.Path, Err: err}
}

// A Plan fails the nth change after Arm.
type Plan struct {
	// FS is the file system that fails.
	FS *durable.FS
	// Lasting says that all later changes fail too, until Disarm: the disk is
	// full or the process is dead. Otherwise there is one I/O error.
	Lasting bool

	mu    sync.Mutex
	armed bool
	left  int
	hit   string
}

// Each runs scenario with a failure at the first change, then the second, and
// so on until it runs without reaching one. It does so for both kinds of Plan.
func Each(t *testing.T, scenario func(*testing.T, *Plan)) {
	t.Helper()
	for _, lasting := range []bool{false, true} {
		for n := 1; ; n++ {
			p := &Plan{Lasting: lasting, left: n}
			p.FS = New(p.fault)
			if !t.Run(fmt.Sprintf("lasting=%v/%d", lasting, n), func(t *testing.T) { scenario(t, p) }) {
				t.Fatalf("after a failure at %q", p.Hit())
			}
			if p.Hit() == "" {
				if n == 1 {
					t.Fatal("the scenario changed nothing")
				}
				break
			}
		}
	}
}

// Arm starts counting changes.
func (p *Plan) Arm() { p.arm(true) }

// Disarm lets all changes succeed.
func (p *Plan) Disarm() { p.arm(false) }

func (p *Plan) arm(armed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = armed
}

// Hit describes the first change that failed, if one has.
func (p *Plan) Hit() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hit
}

func (p *Plan) fault(op durable.Op, path string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.armed {
		return nil
	}
	if p.left--; p.left == 0 {
		p.hit = string(op) + " " + path
	}
	switch {
	case p.Lasting && p.left <= 0:
		return syscall.ENOSPC
	case p.left == 0:
		return syscall.EIO
	}
	return nil
}
