// Package fleettest runs real NATS servers for tests, on loopback. Each is a
// process of its own, so that it can be killed, and weighed.
package fleettest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// configVariable makes a test binary run as a server, with the file that it names.
const configVariable = "EDGED_TEST_NATS_CONFIG"

// clusterOffset is how far above its port a server talks to the others.
const clusterOffset = 2000

// ConfigFile returns the name of a server's file from `edgectl fleet config`, counting from 0.
func ConfigFile(server int) string { return fmt.Sprintf("nats-%d.conf", server+1) }

// Main must be called first in TestMain. In a server's process it does not return.
func Main() {
	file := os.Getenv(configVariable)
	if file == "" {
		return
	}
	if err := serve(file); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(file string) error {
	options, err := server.ProcessConfigFile(file)
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	go s.Start()
	_, err = io.Copy(io.Discard, os.Stdin) // which ends with the test's process
	return err
}

// Ports are tried in turn, so that no test gets one whose server is down in another test.
// Each process starts at a place of its own.
var (
	firstPort  = 10_000 + rand.IntN(17_000)
	portsTried atomic.Int32
)

// Addresses returns free addresses for n servers. They lie below the ports that
// the system hands out, so that no connection takes one while its server is down.
func Addresses(n int) (addresses []string) {
	free := func(port int) bool {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil && l.Close() == nil
	}
	for len(addresses) < n {
		if port := firstPort + int(portsTried.Add(1))%clusterOffset; free(port) && free(port+clusterOffset) {
			addresses = append(addresses, fmt.Sprint("127.0.0.1:", port))
		}
	}
	return addresses
}

// A Server is one NATS server, running or not.
type Server struct {
	t      testing.TB
	dir    string
	number int
	cmd    *exec.Cmd
}

// Start writes the files of a fleet's n servers, and runs them until the test ends.
func Start(t testing.TB, files map[string]string, n int) (servers []*Server) {
	t.Helper()
	dir := t.TempDir()
	(&Server{t: t, dir: dir}).Write(files)
	for i := range n {
		s := &Server{t: t, dir: dir, number: i}
		s.Start()
		t.Cleanup(s.Kill)
		servers = append(servers, s)
	}
	return servers
}

// Write puts files in the folder that the server shares with the others.
func (s *Server) Write(files map[string]string) {
	s.t.Helper()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600); err != nil {
			s.t.Fatal(err)
		}
	}
}

// Command returns a command that runs a server in a folder, until the caller's process ends.
func Command(dir, config string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), configVariable+"="+config)
	_, err = cmd.StdinPipe()
	return cmd, err
}

// Start runs the server, and does not wait until it listens.
func (s *Server) Start() {
	s.t.Helper()
	var err error
	if s.cmd, err = Command(s.dir, ConfigFile(s.number)); err == nil {
		if testing.Verbose() {
			s.cmd.Stderr = s.t.Output()
		}
		err = s.cmd.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
}

// Kill ends the server with no warning.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait() // it was killed
		s.cmd = nil
	}
}

// PID returns the ID of the server's process.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Data returns the folder with all that the server stores.
func (s *Server) Data() string { return filepath.Join(s.dir, fmt.Sprint("data-", s.number+1)) }
