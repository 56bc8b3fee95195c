package main

import (
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/edged/edged/internal/fleettest"
)

// natsaddr sets $nats_addr to a free address for a NATS server.
func natsAddress(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("nats_addr", fleettest.Addresses(1)[0])
}

// nats DIR FILE runs a NATS server in a folder, with a configuration.
func nats(ts *testscript.TestScript, _ bool, args []string) {
	cmd, err := fleettest.Command(ts.MkAbs(args[0]), args[1])
	ts.Check(err)
	ts.Check(cmd.Start())
	ts.Defer(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}
