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
	"strings"
	"syscall"
	"time"

	"github.com/edged/edged/sim/wire"
)

// serve runs a server until the table is done, and waits until it is ready.
func (b *bench) serve(cmd *exec.Cmd, ready func() bool) {
	check(cmd.Start())
	b.cleanups = append(b.cleanups, func() { terminate(cmd) })
	awaitTrue(cmd.Path+" has started", ready)
}

func terminate(cmd *exec.Cmd) {
	_ = cmd.Process.Signal(syscall.SIGTERM) // it may have been stopped before
	_ = cmd.Wait()
}

func awaitTrue(what string, holds func() bool) {
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 5*time.Minute {
			panic("waited in vain for: " + what)
		}
	}
}

// A daemon is an edged that can be stopped and started again.
type daemon struct {
	ID, Listen   string
	b            *bench
	edgectl, dir string
	cmd          *exec.Cmd
	cpu          time.Duration // of its runs that have ended
}

// daemon starts one whose settings file has these lines.
func (b *bench) daemon(settings ...string) *daemon {
	d := &daemon{b: b, edgectl: filepath.Join(b.work, "edgectl"), dir: b.folder()}
	b.cleanups = append(b.cleanups, func() { _ = os.RemoveAll(d.dir) })
	check(os.WriteFile(filepath.Join(d.dir, "edged.toml"), []byte(strings.Join(settings, "\n")), 0o600))
	d.start()
	return d
}

func (d *daemon) start() { d.startBy(filepath.Join(d.b.work, "edged")) }

func (d *daemon) onceArgs() []string { return []string{"--dir", d.dir, "--listen", "off", "--once"} }

func (d *daemon) once() { run(filepath.Join(d.b.work, "edged"), d.onceArgs()...) }

func (d *daemon) startBy(command ...string) { d.startOn("127.0.0.1:0", command...) }

func (d *daemon) startOn(address string, command ...string) {
	d.cmd = exec.Command(command[0], append(command[1:], "--dir", d.dir, "--listen", address)...)
	d.b.serve(d.cmd, func() bool {
		out, err := exec.Command(d.edgectl, "--dir", d.dir, "--json", "status").Output()
		return err == nil && json.Unmarshal(out, d) == nil
	})
}

func (d *daemon) stop() {
	terminate(d.cmd)
	d.cpu += d.cmd.ProcessState.UserTime() + d.cmd.ProcessState.SystemTime()
}

func (d *daemon) kill() {
	check(d.cmd.Process.Kill())
	d.stop()
}

func (d *daemon) ctl(args ...string) []byte {
	out, _ := run(d.edgectl, append([]string{"--dir", d.dir, "--json"}, args...)...)
	return out
}

// send returns when every file has its receipt, with a line of JSON for each.
func (d *daemon) send(path string, flags ...string) []byte {
	out := d.ctl(append([]string{"send", path, "--to", "receiver", "--wait", "--again"}, flags...)...)
	if n := bytes.Count(out, []byte(`"delivered"`)); n == 0 || n != bytes.Count(out, []byte("\n")) {
		panic(fmt.Sprintf("not all of %s was delivered: %s", path, out))
	}
	return out
}

// megabytes reads a field of the process's status, such as VmRSS.
func (d *daemon) megabytes(field string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", d.cmd.Process.Pid)))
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
	introduce(sender, receiver, address, peerFlags...)
	return sender, receiver, l
}

func introduce(sender, receiver *daemon, address string, peerFlags ...string) {
	receiver.ctl("peer", "add", "sender", sender.ID)
	sender.ctl(append([]string{"peer", "add", "receiver", receiver.ID, address}, peerFlags...)...)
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
	b.serve(exec.Command("rsync", "--daemon", "--no-detach", "--address=127.0.0.1", fmt.Sprint("--port=", port), "--config="+file), func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// rsync copies a folder to a new place on a server.
func rsync(dir, address string, flags ...string) {
	run("rsync", append(flags, "-r", "--fsync", "--chmod=u+w", dir+"/", fmt.Sprintf("rsync://%s/in/%d", address, time.Now().UnixNano()))...)
}

// await runs a command until its output holds a text.
func (d *daemon) await(text string, args ...string) {
	awaitTrue(text, func() bool {
		out, _ := exec.Command(d.edgectl, append([]string{"--dir", d.dir, "--json"}, args...)...).Output()
		return bytes.Contains(out, []byte(text))
	})
}
