package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/edged/edged/sim/wire"
)

// start runs a server until the table is done, and waits until it is ready.
func (b *bench) start(ready func() bool, program string, args ...string) *os.Process {
	cmd := exec.Command(program, args...)
	check(cmd.Start())
	b.cleanups = append(b.cleanups, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	for start := time.Now(); !ready(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			panic(program + " does not start")
		}
	}
	return cmd.Process
}

// A daemon is a running edged.
type daemon struct {
	ID, Listen   string
	edgectl, dir string
	process      *os.Process
}

func (b *bench) daemon() *daemon {
	d := &daemon{edgectl: filepath.Join(b.work, "edgectl"), dir: b.folder()}
	b.cleanups = append(b.cleanups, func() { _ = os.RemoveAll(d.dir) })
	d.process = b.start(func() bool {
		out, err := exec.Command(d.edgectl, "--dir", d.dir, "--json", "status").Output()
		return err == nil && json.Unmarshal(out, d) == nil
	}, filepath.Join(b.work, "edged"), "--dir", d.dir, "--listen", "127.0.0.1:0")
	return d
}

func (d *daemon) ctl(args ...string) []byte {
	out, _ := run(d.edgectl, append([]string{"--dir", d.dir, "--json"}, args...)...)
	return out
}

// send returns when every file has its receipt.
func (d *daemon) send(path string, flags ...string) {
	out := d.ctl(append([]string{"send", path, "--to", "receiver", "--wait", "--again"}, flags...)...)
	if n := bytes.Count(out, []byte(`"delivered"`)); n == 0 || n != bytes.Count(out, []byte("\n")) {
		panic(fmt.Sprintf("not all of %s was delivered: %s", path, out))
	}
}

// megabytes reads a field of the process's status, such as VmRSS.
func (d *daemon) megabytes(field string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", d.process.Pid)))
	return must(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)) * 1024 / 1e6
}

// pair starts two daemons. The sender reaches the receiver through a link of
// that shape, or directly if it is nil.
func (b *bench) pair(shape *wire.Options, peerFlags ...string) (sender, receiver *daemon, l *link) {
	sender, receiver = b.daemon(), b.daemon()
	address := receiver.Listen
	if shape != nil {
		l = b.link(address, *shape)
		address = l.address
	}
	receiver.ctl("peer", "add", "sender", sender.ID)
	sender.ctl(append([]string{"peer", "add", "receiver", receiver.ID, address}, peerFlags...)...)
	return sender, receiver, l
}

// rsyncServer returns the address of an rsync daemon whose module "in" takes files.
func (b *bench) rsyncServer() string {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	address, port := free.Addr().String(), free.Addr().(*net.TCPAddr).Port
	check(free.Close())
	config := fmt.Sprintf("use chroot = no\nreverse lookup = no\nlog file = /dev/null\n[in]\npath = %s\nread only = no\n", b.folder())
	if os.Getuid() == 0 {
		config += "uid = 0\ngid = 0\n"
	}
	file := filepath.Join(b.folder(), "rsyncd.conf")
	check(os.WriteFile(file, []byte(config), 0o600))
	b.start(func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, "rsync", "--daemon", "--no-detach", "--address=127.0.0.1", fmt.Sprint("--port=", port), "--config="+file)
	return address
}

// rsync copies a folder to a new place on a server.
func rsync(dir, address string, flags ...string) {
	run("rsync", append(flags, "-r", "--fsync", "--chmod=u+w", dir+"/", fmt.Sprintf("rsync://%s/in/%d", address, time.Now().UnixNano()))...)
}
