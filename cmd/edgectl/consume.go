package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/edged/edged/node/admin"
	adminv1 "github.com/edged/edged/proto/edged/admin/v1"
)

// killGrace is how long a command has to end after SIGTERM.
const killGrace = 10 * time.Second

// consumption is one run of the consume command.
type consumption struct {
	app     *app
	start   *adminv1.Consumer
	command []string
	timeout time.Duration
}

func (a *app) consumeCommand() *cobra.Command {
	c := &consumption{app: a, start: new(adminv1.Consumer)}
	cmd := &cobra.Command{
		Use:   "consume NAME [flags] -- COMMAND [ARG...]",
		Short: "Run a command on each arrival, in order and at least once",
		Long: `Run a command on each arrival, in order and at least once. It gets the file's path as its last
argument, and the arrival as JSON on standard input. No shell is involved. If it fails, it is run again.
A file that keeps failing while a later one passes is set aside: see "edgectl consumer list".

The daemon keeps the place under NAME, and inbox_retention spares what has not been handled.`,
		Example: "  COPY_TARGET=/srv/archive edgectl consume archive --delete -- /usr/share/edged/consumers/copy",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give a name, then --, then the command")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&c.start.Delete, "delete", false, "delete each file once it has been handled, and no other consumer or watch needs it")
	cmd.Flags().BoolVar(&c.start.Batches, "batches", false, "run once for each complete batch, with its folder, and for nothing else")
	cmd.Flags().DurationVar(&c.timeout, "timeout", time.Hour, "stop a command that takes longer, and count that as a failure")
	same := func(conn grpc.ClientConnInterface) grpc.ClientConnInterface { return conn }
	cmd.RunE = callService(a, same, func(ctx context.Context, conn grpc.ClientConnInterface, args []string) error {
		c.start.Name, c.command = args[0], args[1:]
		if c.timeout <= 0 {
			return errors.New("--timeout must be more than 0")
		}
		if _, err := exec.LookPath(c.command[0]); err != nil {
			return err
		}
		for {
			switch err := c.follow(ctx, conn); {
			case ctx.Err() != nil:
				return nil // a signal is how consuming ends
			case status.Code(err) != codes.Unavailable:
				return err
			}
			a.printError(errors.New("edged has stopped; waiting for it"))
		}
	})
	return cmd
}

func (c *consumption) follow(ctx context.Context, conn grpc.ClientConnInterface) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := adminv1.NewConsumerServiceClient(conn).Consume(ctx, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	for req := (&adminv1.ConsumeRequest{Start: c.start}); ; {
		if err := stream.Send(req); err != nil && !errors.Is(err, io.EOF) { // after EOF, Recv tells why
			return err
		}
		res, err := stream.Recv()
		if err != nil {
			return err
		}
		req = new(adminv1.ConsumeRequest)
		switch err := c.handle(ctx, adminv1.NewAdminServiceClient(conn), res.Arrival); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			req.Failure = strings.ToValidUTF8(err.Error(), "\ufffd")
			c.app.printError(fmt.Errorf("%s: %w; it will be tried again", res.Arrival.Path, err))
		case c.app.json:
			if err := printJSON(res.Arrival); err != nil {
				return err
			}
		}
	}
}

func (c *consumption) handle(ctx context.Context, daemon client, arrival *adminv1.Arrival) error {
	path, fields := arrival.Path, admin.Plain(arrival)
	if c.start.Batches {
		files := []any{}
		if err := eachArrival(ctx, daemon, &adminv1.ListArrivalsRequest{MembersOf: arrival.Seq}, func(member *adminv1.Arrival) error {
			files = append(files, admin.Plain(member))
			return nil
		}); err != nil {
			return err
		}
		path, fields["files"] = arrival.Folder, files
	}
	input, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.command[0], slices.Concat(c.command[1:], []string{path})...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(input, '\n')), os.Stdout, os.Stderr
	if c.app.json {
		cmd.Stdout = os.Stderr
	}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, killGrace
	if err = cmd.Run(); err == nil {
		return syncDisks(ctx)
	} else if ctx.Err() != nil {
		return fmt.Errorf("the command took longer than %v", c.timeout)
	}
	return err
}

// syncDisks makes what a command wrote last, wherever it wrote it. Once the file counts
// as handled it may be deleted, if not for this consumer then for another or by retention.
func syncDisks(ctx context.Context) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		syscall.Sync()
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return errors.New("what the command wrote could not be synced in time; a disk or share may hang")
	}
}
